/*
 * One thing that a route does besides answering. Filters are compiled into the route's chain, and are then
 * read-only and shared. A route without any pays nothing. Every method is optional but `describe`.
 */
#pragma once

#include "config/config.h"
#include "config/shared_state.h"
#include "http/stream.h"
#include "request/request.h"
#include "request/template.h"

/* Zeroed, it lets the request pass. */
struct verdict {
    enum http_error error; /* refuses it with an error of the proxy's own */
    struct stream *answer; /* or answers it in the handler's place */
    bool waits;            /* or has `admit` called again whenever the owner is woken, for any reason */
};

/* One request at one filter. */
struct filter_context {
    struct request *request;
    struct task *owner;
    void *pending; /* the filter's own while it waits; NULL at the first call */
};

struct filter;
struct upstream;

struct filter_methods {
    /* Judges or edits the request's head, in the chain's order. */
    struct verdict (*admit)(const struct filter *filter, struct filter_context *context);
    /* The request has ended while this filter waited. */
    void (*cancel)(const struct filter *filter, struct filter_context *context);

    /*
     * Stands between the exchange and the handler's stream, which it takes over; later filters are further
     * out. NULL, with `inner` still the caller's, if memory ran out. The filter lives only until the final
     * head has been consumed.
     */
    struct stream *(*wrap)(const struct filter *filter, struct request *request, struct stream *inner,
                           struct task *owner);

    /* Edits each final response's head, whoever made it, even if `admit` was never reached. */
    void (*amend)(const struct filter *filter, const struct request *request, struct head *response);

    /* The request is about to outlive the config, so it needs copies of what `admit` lent it. */
    void (*let_go)(const struct filter *filter, struct request *request);

    /* The answer for an error of the proxy's own, or NULL for the usual one. */
    struct stream *(*present)(const struct filter *filter, enum http_error error);

    /* One line for `explain`, without its newline. */
    void (*describe)(const struct filter *filter, struct buffer *out);
    /* Its `admit` may refuse, wait or count, so `explain` does not run it. */
    bool guards;
    /* It guards, but keeps nobody out for good. */
    bool only_paces;
};

struct filter {
    const struct filter_methods *methods;
    const struct filter *next;
};

/* What a filter is compiled from. */
struct filter_source {
    struct arena *arena;
    struct report *report;
    const struct route_config *route;
    const struct template_scope *scope;
    struct shared_state *shared;
    struct upstream *const *upstreams; /* by the index of their sections */
};

/* NULL if the route does not use the feature. */
typedef struct filter *filter_compile(const struct filter_source *source);
