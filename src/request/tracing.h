/*
 * What a request carries of a distributed trace, and the events that src/trace wants to hear of. All on the
 * request's thread. Without [trace], a request's `tracing` is NULL.
 */
#pragma once

#include "request/request.h"

struct server;

/* The layout of a traceparent: 00-TRACE-PARENT-FLAGS, in hexadecimal digits. */
enum {
    TRACEPARENT_TRACE_AT = 3,
    TRACEPARENT_TRACE_DIGITS = 32,
    TRACEPARENT_PARENT_AT = 36,
    TRACEPARENT_FLAGS_AT = 53,
    TRACEPARENT_BYTES = 55,
};

struct tracing_methods {
    /* A subrequest has been made for it. `purpose` is a constant. */
    void (*fork)(const struct request *parent, struct request *subrequest, const char *purpose);
    /* This head is about to go to an upstream, and outlives the tries. */
    void (*begin_tries)(struct request *request, struct head *head);
    /* The present try has joined the upstream's queue, or left it. */
    void (*note_queue)(struct request *request, bool joined);
    void (*note_response)(struct request *request, const struct head *response);
    /* Another may follow. `server` is NULL if it had found none. */
    void (*end_try)(struct request *request, const char *upstream, const struct server *server,
                    enum http_error error);
    /* Of a client's request, once its target is as the log shows it. `answered` says that its status was
     * sent, and `cut` why it did not run to its end. */
    void (*end)(const struct request *request, bool answered, enum http_error cut);
};

/* It lies in the storage of the head as received. */
struct tracing {
    const struct tracing_methods *methods; /* NULL unless the request is sampled */
    char traceparent[TRACEPARENT_BYTES];
};

/* Of one config. */
struct tracer {
    /* For a client's request that has a head, and has been routed or refused. Sets `tracing`, unless the head
     * has `failed`. */
    void (*begin)(const struct tracer *tracer, struct request *request);
};

static inline bool tracing_is_sampled(const struct request *request)
{
    return UNLIKELY(request->tracing) && request->tracing->methods;
}

/* NO_SLICE without [trace]. */
static inline struct slice tracing_id(const struct request *request)
{
    if (!request->tracing)
        return NO_SLICE;
    return (struct slice){request->tracing->traceparent + TRACEPARENT_TRACE_AT, TRACEPARENT_TRACE_DIGITS};
}
