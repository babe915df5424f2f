/* What a filter or a handler is given, and what it says back. */
#pragma once

#include "dispatch/stream_wrapper.h"
#include "request/request.h"

struct config_ref;

/* One request at one filter or handler, for the length of one call. */
struct filter_context {
    struct request *request;
    struct task *owner; /* to wake, and to own any stream; NULL for `explain`, which has no body to wrap */
    struct config_ref *ref; /* the config that the request is served under, or NULL */
    void *pending;          /* the callee's own while it waits; NULL at the first call */

    /* For on_response. */
    struct stream *answer; /* shows the head; only a filter that wraps it may consume that */
    bool request_sent;     /* to its end */
};

enum action {
    ACTION_PASS,   /* on to the next filter */
    ACTION_WAIT,   /* set `pending`; the call is repeated whenever the owner is woken, for any reason */
    ACTION_WRAP,   /* pass, and have the body go through a wrapper */
    ACTION_ANSWER, /* in the place of the handler, or of the response at hand */
    ACTION_FAIL,   /* with an error of the proxy's own */
    ACTION_AGAIN,  /* start over, from routing, with another head */
};

struct decision {
    enum action action;
    enum http_error error;
    union {
        struct stream_wrapper *wrapper;
        struct stream *answer;
        struct head *head;
    };
};

static inline struct decision decide_pass(void)
{
    return (struct decision){.action = ACTION_PASS};
}

static inline struct decision decide_wait(void)
{
    return (struct decision){.action = ACTION_WAIT};
}

/* HTTP_OK passes. */
static inline struct decision decide_fail(enum http_error error)
{
    return (struct decision){.action = error ? ACTION_FAIL : ACTION_PASS, .error = error};
}

/* The dispatch takes over what these three are given. NULL says that memory ran out. */

/* Only the wrapper's methods need be set. */
static inline struct decision decide_wrap(struct stream_wrapper *wrapper)
{
    return wrapper ? (struct decision){ACTION_WRAP, .wrapper = wrapper} : decide_fail(HTTP_ERROR_OVERLOADED);
}

static inline struct decision decide_answer(struct stream *answer)
{
    return answer ? (struct decision){ACTION_ANSWER, .answer = answer} : decide_fail(HTTP_ERROR_OVERLOADED);
}

/* The head is from head_derive(request->received). Its body is dropped if any has been sent already. */
static inline struct decision decide_again(struct head *head)
{
    return head ? (struct decision){ACTION_AGAIN, .head = head} : decide_fail(HTTP_ERROR_OVERLOADED);
}
