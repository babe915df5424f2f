/* Chooses a server for a request, from this worker's own counts. The usual choice takes constant time. */
#pragma once

#include "request/request.h"
#include "upstream/state.h"

enum { TRIED_REMEMBERED = 8 };

/* The servers that have failed a request. Beyond a few, the oldest are forgotten. */
struct tried {
    uint32_t ids[TRIED_REMEMBERED];
    uint8_t count;
};

struct choice {
    const struct server_entry *entry; /* NULL if there is none; valid until the next upstream_state_local */
    enum try_kind try_kind;           /* TRY_TRIAL has not been claimed yet */
    bool full;                        /* the servers that would do are all at max_connections */
    struct queue_need need;           /* what to queue for, if so */
};

/* `all_down` turns to servers that are down, once all others have been tried. */
struct choice balancer_choose(const struct upstream *upstream, const struct request *request,
                              const struct tried *tried, bool all_down);

void tried_add(struct tried *tried, const struct server *server);
bool tried_has(const struct tried *tried, const struct server *server);
