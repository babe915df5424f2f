/* What answers a route's requests. Compiled with its config, then read-only and shared. */
#pragma once

#include "dispatch/decision.h"

struct handler {
    /*
     * Answers with the stream that will be sent the request, or fails, or waits. The request outlives that
     * stream; the handler lives only until the final response head has been consumed.
     */
    struct decision (*open)(const struct handler *handler, struct filter_context *context);
    /* Lines for `explain`. */
    void (*describe)(const struct handler *handler, const struct request *request, struct buffer *out);
    /* Only for one that waits: the request has ended meanwhile. */
    void (*cancel)(const struct handler *handler, struct filter_context *context);
};
