/* What attempt.c and attempt_health.c share. attempt.c opens with the states. */
#pragma once

#include "server/pool.h"
#include "upstream/balancer.h"
#include "upstream/retry.h"
#include "upstream/share.h"

enum attempt_state {
    ATTEMPT_CHOOSING,
    ATTEMPT_PAUSED,
    ATTEMPT_BACKLOGGED,
    ATTEMPT_QUEUED,
    ATTEMPT_TAKING_OVER,
    ATTEMPT_CONNECTING,
    ATTEMPT_CONNECTED,
    ATTEMPT_FAILED
};

struct attempt {
    const struct upstream *upstream;
    struct request *request;
    struct upstream_connection *connection; /* from CONNECTING on */
    struct connect_waiter waiter;           /* its task is the owner */
    union {
        struct queue_waiter *queued; /* while QUEUED */
        struct takeover *takeover;   /* while TAKING_OVER */
        struct server *backlogged;   /* while BACKLOGGED; held */
    };
    struct timer timer;
    union {
        uint64_t waiting_since_ms;
        uint64_t asked_us; /* once CONNECTED: when the server last got some of the request */
    };
    struct retries retries;
    struct tried tried;
    uint8_t state, try_kind;
    uint8_t error; /* the last failure; once FAILED, the answer */
    struct share share;
    uint8_t takeovers : 2;
    bool expired : 1, wants_new_connection : 1, was_connected : 1, has_share : 1;
};
