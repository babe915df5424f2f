/* A listening address as one worker sees it. Every client that a worker serves points to one. */
#pragma once

#include "proxy/http_listener.h"
#include "tls/terminator.h"

struct worker_listener {
    _Alignas(CACHE_LINE) struct http_listener http;
    const struct terminator *terminator; /* of the config that `http` pins; NULL for plain HTTP */
    size_t client_count;
    bool superseded; /* by a listener that admits other clients */
};

static inline struct worker_listener *worker_listener_of(struct listener *listener)
{
    return CONTAINER_OF(listener, struct worker_listener, http.listener);
}
