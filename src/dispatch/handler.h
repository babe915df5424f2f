/* What answers a route's requests. Compiled with its config, then read-only and shared. */
#pragma once

#include "http/stream.h"
#include "request/request.h"

struct handler {
    /* The stream that will be sent the request, or NULL if memory ran out. The request outlives it; the
     * handler lives only until the final response head has been consumed. */
    struct stream *(*open)(const struct handler *handler, struct request *request, struct task *owner);
    /* Lines for `explain`. */
    void (*describe)(const struct handler *handler, const struct request *request, struct buffer *out);
};
