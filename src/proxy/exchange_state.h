/* What exchange.c, which moves the messages, shares with timing.c, which bounds the waits. */
#pragma once

#include "client/client.h"
#include "proxy/http_listener.h"
#include "proxy/record.h"

/* Whose silence is being timed. Only one side is ever charged. */
enum wait { WAIT_NOBODY, WAIT_UPLOAD, WAIT_DOWNLOAD, WAIT_CONTINUE, WAIT_ANSWER, WAIT_STREAM, WAIT_HUNG_UP };

struct exchange {
    struct dispatch dispatch; /* its source is the client's stream */
    struct flow download;
    struct timer timer;
    struct record *record; /* NULL until the config is detached */
    uint32_t charged_ms;   /* the time up to which the wait has been added to a pace */
    uint8_t wait;
    bool expired;
    bool in_line;         /* it waits for its worker, and nothing that the client does can end that */
    bool awaits_continue; /* the client may hold its body back until it hears from the backend */
    bool continued;       /* we have sent it the 100 that the backend did not */
    bool reads_on;        /* as the final head said */
    bool hung_up;
    bool gauged; /* the download's pace has a starting point */
    bool tunnel;
    bool streaming;   /* a tunnel or an event stream */
    bool grpc_answer; /* the response is gRPC like the request, and open to trailers */
};

static inline struct stream *exchange_client(const struct exchange *exchange)
{
    return exchange->dispatch.source;
}

static inline const struct http_listener *exchange_listener(const struct exchange *exchange)
{
    return CONTAINER_OF(exchange->dispatch.request.client->listener, struct http_listener, listener);
}

static inline bool exchange_is_owed_body(const struct exchange *exchange)
{
    const struct dispatch *dispatch = &exchange->dispatch;

    return dispatch->upload.state == FLOW_BODY && (!exchange->awaits_continue || dispatch->request.bytes_in);
}

/* Whether the backend has the head, and the client waits for its word before sending the body. */
static inline bool exchange_holds_body_back(const struct exchange *exchange)
{
    const struct dispatch *dispatch = &exchange->dispatch;

    return exchange->awaits_continue && !dispatch->request.bytes_in && dispatch->upload.state == FLOW_BODY &&
           exchange->download.state == FLOW_HEAD;
}
