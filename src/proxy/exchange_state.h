/* What exchange.c, which moves the messages, shares with timing.c, which bounds the waits. */
#pragma once

#include "dispatch/flow.h"
#include "proxy/record.h"

/* Whose silence is being timed. Only one side is ever charged. */
enum wait { WAIT_NOBODY, WAIT_UPLOAD, WAIT_DOWNLOAD, WAIT_ANSWER, WAIT_STREAM, WAIT_HUNG_UP };

struct exchange {
    struct task task;
    struct timer timer;
    struct request request;
    struct http_listener *http;
    struct record record;
    struct stream *client, *answer;
    struct flow upload, download;
    uint64_t response_timeout_ms, stream_timeout_ms;
    uint64_t hung_up_timeout_ms; /* for a client that has closed its sending side, and so may be gone */
    uint64_t deadline_ms;        /* from the start */
    enum wait wait;
    uint32_t charged_ms; /* the time up to which that wait has been added to a pace */
    bool expired;
    bool awaits_continue; /* the client may hold its body back until it hears from the backend */
    bool hung_up;
    bool gauged;  /* the download's pace has a starting point */
    bool amended; /* the final head that waits to be sent */
    bool tunnel;
    bool streaming; /* a tunnel or an event stream */
    bool grpc; /* the client reads the outcome from grpc-status, and either side may be silent for long */
    bool grpc_answer; /* and the response is gRPC too, and open to trailers */
};

static inline bool exchange_is_owed_body(const struct exchange *exchange)
{
    return exchange->upload.state == FLOW_BODY && (!exchange->awaits_continue || exchange->request.bytes_in);
}
