/* The start of a stream that wraps another. Each method here passes the call on; a wrapper replaces those it
 * cares about. */
#pragma once

#include "http/stream.h"

struct relay {
    struct stream stream;
    struct stream *inner;
};

static inline struct relay *relay_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct relay, stream);
}

/* The holder sees the inner stream's flags through these two. */
enum stream_event relay_peek(struct stream *stream, struct stream_item *item);
bool relay_send_head(struct stream *stream, struct head *head);

void relay_consume(struct stream *stream, size_t count);
size_t relay_send_data(struct stream *stream, struct slice data);
bool relay_send_end(struct stream *stream, const struct head *trailers);

/* Only for a direction whose body the wrapper need not see. */
bool relay_bypass(struct stream *stream, bool sending, struct stream_bypass *bypass);
