/*
 * One request on its way through routing, filters and a handler, and its response's head on the way back. It
 * needs no client. Its owner, an exchange or a subrequest, embeds it, and in each run of its task calls
 * dispatch_send and then dispatch_peek. Once the final head is consumed, the body is read from `answer`.
 */
#pragma once

#include "dispatch/config_ref.h"
#include "dispatch/flow.h"
#include "dispatch/route.h"
#include "loop/task.h"

/* How often one request may be dispatched again or have its response replaced. */
enum { DISPATCH_MOST_RESTARTS = 5 };

enum dispatch_state { DISPATCH_REQUEST, DISPATCH_FORWARDING, DISPATCH_RESPONSE, DISPATCH_ANSWERED };

/* The owner zeroes it, and sets `task.run`, `request` and `source`. */
struct dispatch {
    struct task task; /* owns every stream here */
    struct request request;
    struct stream *source; /* yields the request's body */
    struct stream *answer; /* takes the request and yields the response; it changes, but is never NULL */
    struct flow upload;

    /* These three are NULL once the config is detached. */
    struct config_ref *ref; /* pinned, if there is one */
    const struct routing *routing;
    struct route_choice choice;

    const struct filter *filter; /* whose turn it is */
    void *pending;               /* of that filter or of the handler, while it waits */
    struct stream unopened;      /* in the handler's place until the head reaches it */
    uint8_t state, restarts;
    uint8_t handler_error; /* why it did not open */
    bool bodiless;         /* what is left of `source` is not for this pass */
    bool awaits_tunnel;    /* all of `source` is for a tunnel that has yet to begin */
    bool loans_ended;      /* of this pass */
};

/* `ref` may be NULL. It starts on the default route. */
void dispatch_begin(struct dispatch *dispatch, struct config_ref *ref, const struct routing *routing);

/* For an examined request. */
enum http_error dispatch_route(struct dispatch *dispatch);

/* Takes the request as far as it can go for now. Returns a filter's error, or the source's. */
enum http_error dispatch_send(struct dispatch *dispatch);

/* Like stream_peek on `answer`, up to the final head. That shows only once it has been through the filters.
 */
enum stream_event dispatch_peek(struct dispatch *dispatch, struct stream_item *item);

/* Before the final head is consumed: puts the error's response in the answer's place, and sets the request's
 * `error`. A filter may start over instead. False if memory ran out. */
bool dispatch_answer_error(struct dispatch *dispatch, enum http_error error);

/* Whether a filter waits or a server is being found, either under timeouts of its own. */
static inline bool dispatch_is_preparing(const struct dispatch *dispatch)
{
    return dispatch->state == DISPATCH_REQUEST || dispatch->answer->preparing;
}

/* Has the request copy what it has borrowed from the config. False if memory ran out. */
bool dispatch_end_loans(struct dispatch *dispatch);

/* The same edition of a route in a later config. */
struct migration {
    struct config_ref *ref;
    const struct routing *routing;
    const struct route *route;
    const struct upstream *upstream; /* its own, or NULL */
};

/* Before the final head: moves the pin to that config, unless something still needs the old one. */
void dispatch_migrate(struct dispatch *dispatch, const struct migration *to);

/* After the final head is consumed, and with no loans: leaves nothing that points into the config, and unpins
 * it. */
void dispatch_detach_config(struct dispatch *dispatch);

/* Lets go of the answer and of any filter that waits. `why` is as for stream_release. */
void dispatch_drop_answer(struct dispatch *dispatch, enum http_error why);

/* After dispatch_drop_answer, and after any other call that could wake the task. */
void dispatch_end(struct dispatch *dispatch);
