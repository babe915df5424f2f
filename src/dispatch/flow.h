/* One direction of an exchange: a message on its way from one stream to another. */
#pragma once

#include "client/pace.h"
#include "http/stream.h"

enum flow_state { FLOW_HEAD, FLOW_BODY, FLOW_DONE, FLOW_ABANDONED };

struct flow {
    struct pace pace; /* the client's */
    enum flow_state state : 8;
    bool blocked; /* it waits for the receiver, not for the sender */
    bool moved;   /* set by any progress; the owner clears it */
    bool paused;  /* it waits for neither, but for limit_rate */
    bool splices;
    bool writes_through; /* from where the sender holds the body, past the receiver's buffer */
};

/* After the head has been sent. */
void flow_begin_body(struct flow *flow, const struct head *head);

/* Moves as much of the body as it can, adding to `*bytes`, or lines the owner up for more. Returns the
 * sender's failure. Trailers lose what `head` bars, unless that is NULL. */
enum http_error flow_move_body(struct flow *flow, struct task *owner, struct stream *from, struct stream *to,
                               const struct head *head, uint64_t *bytes);

/* Sends the end, and returns whether it was taken. */
bool flow_end_body(struct flow *flow, struct stream *to, const struct head *trailers);
