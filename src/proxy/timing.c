/*
 * At any moment an exchange waits for one thing, whose silence is timed:
 *
 *     NOBODY    a filter waits, a server is being found or limit_rate pauses, under timers of their own
 *     UPLOAD    the client, to send: body_timeout and min_rate
 *     DOWNLOAD  the client, to read: send_timeout and min_rate
 *     CONTINUE  the server, to invite the body: a moment, after which the exchange invites it
 *     ANSWER    the server: response_timeout
 *     STREAM    either side of a tunnel, an event stream or a gRPC call: stream_timeout
 *     HUNG_UP   the server, for a client that has closed its sending side: half_close_timeout
 *
 * Progress, or another wait, starts the timer anew. The route's deadline holds throughout.
 */
#include "proxy/timing.h"

#include "net/connection.h"

enum { CONTINUE_MS = 250 };

/* The timer runs even without a limit, because a reload finds exchanges by it. */
#define NEVER_MS (UNLIMITED / 2)

static const struct route_timeouts *timeouts_of(const struct exchange *exchange)
{
    return exchange->record ? &exchange->record->timeouts
                            : &exchange->dispatch.choice.route->settings->timeouts;
}

struct client_limits {
    uint64_t body_timeout_ms, send_timeout_ms, min_rate;
};

static struct client_limits client_limits_of(const struct exchange *exchange)
{
    const struct route_timeouts *own = timeouts_of(exchange);
    const struct listener_limits *usual = &exchange_listener(exchange)->listener.limits;

    return (struct client_limits){own->body_ms ? own->body_ms : usual->body_timeout_ms,
                                  own->send_ms ? own->send_ms : usual->send_timeout_ms,
                                  own->min_rate ? own->min_rate : usual->min_rate};
}

/* Only the server can end these waits, so the one for a client that has hung up may only shorten them. */
static enum wait unless_hung_up(const struct exchange *exchange, enum wait wait, uint64_t limit_ms)
{
    bool sooner = exchange->hung_up && !exchange->tunnel && timeouts_of(exchange)->hung_up_ms <= limit_ms;

    return sooner ? WAIT_HUNG_UP : wait;
}

static enum wait current_wait(const struct exchange *exchange)
{
    const struct dispatch *dispatch = &exchange->dispatch;
    const struct route_timeouts *timeouts = timeouts_of(exchange);

    if (exchange->download.blocked)
        return WAIT_DOWNLOAD;
    if (dispatch_is_preparing(dispatch) || exchange->download.paused)
        return WAIT_NOBODY;
    if (exchange_holds_body_back(exchange) && timeouts->response_ms > CONTINUE_MS)
        return WAIT_CONTINUE;
    if (exchange->streaming || (dispatch->request.grpc && dispatch->request.route))
        return unless_hung_up(exchange, WAIT_STREAM, timeouts->stream_ms);
    if (exchange_is_owed_body(exchange) && !dispatch->upload.blocked && !exchange->hung_up)
        return WAIT_UPLOAD;
    return unless_hung_up(exchange, WAIT_ANSWER, timeouts->response_ms);
}

struct wait_limit {
    uint64_t limit_ms;
    enum http_error error;
    const struct stream *reader; /* who is being waited on to take our output, if anyone */
};

static struct wait_limit limit_of_wait(const struct exchange *exchange)
{
    switch ((enum wait)exchange->wait) {
    case WAIT_NOBODY: return (struct wait_limit){UNLIMITED, HTTP_OK, NULL};
    case WAIT_UPLOAD:
        return (struct wait_limit){client_limits_of(exchange).body_timeout_ms, HTTP_ERROR_BODY_TIMEOUT, NULL};
    case WAIT_DOWNLOAD:
        return (struct wait_limit){client_limits_of(exchange).send_timeout_ms, HTTP_ERROR_SEND_TIMEOUT,
                                   exchange_client(exchange)};
    case WAIT_CONTINUE: return (struct wait_limit){CONTINUE_MS, HTTP_ERROR_RESPONSE_TIMEOUT, NULL};
    case WAIT_ANSWER:
        return (struct wait_limit){timeouts_of(exchange)->response_ms, HTTP_ERROR_RESPONSE_TIMEOUT,
                                   exchange->dispatch.answer};
    case WAIT_STREAM:
        return (struct wait_limit){timeouts_of(exchange)->stream_ms, HTTP_ERROR_STREAM_TIMEOUT, NULL};
    case WAIT_HUNG_UP:
        return (struct wait_limit){timeouts_of(exchange)->hung_up_ms, HTTP_ERROR_CLIENT_HUNG_UP, NULL};
    }
    UNREACHABLE();
}

static uint64_t time_to_deadline_ms(const struct exchange *exchange)
{
    const struct request *request = &exchange->dispatch.request;
    uint64_t deadline_ms = timeouts_of(exchange)->deadline_ms;
    uint64_t age_ms = clock_now_ms() - request->started_us / 1000;

    /* The error itself is not cut off. */
    if (deadline_ms == UNLIMITED || request->error)
        return UNLIMITED;
    return deadline_ms - LESSER(age_ms, deadline_ms);
}

/*
 * What lies in the kernel's buffer has not been read, and a slow reader takes long to wake anybody. Earlier
 * responses may lie there too, so the first period only finds out where the client stands.
 */
static bool reads_too_slowly(struct exchange *exchange, uint64_t min_rate)
{
    const struct connection *connection = exchange_client(exchange)->connection;
    int64_t undelivered = (int64_t)(connection ? connection_undelivered_bytes(connection) : 0);
    bool gauged = exchange->gauged;

    exchange->gauged = true;
    return pace_is_too_slow(&exchange->download.pace, min_rate,
                            (int64_t)exchange->dispatch.request.bytes_out - undelivered) &&
           gauged;
}

/* Charges the client for the wait that has just ended, if it was the client's. */
static enum http_error check_pace(struct exchange *exchange)
{
    const struct request *request = &exchange->dispatch.request;
    uint32_t waited_ms = (uint32_t)clock_now_ms() - exchange->charged_ms;
    struct flow *upload = &exchange->dispatch.upload, *download = &exchange->download;
    bool was_in_line = exchange->in_line;

    exchange->charged_ms += waited_ms;
    exchange->in_line = task_is_queued(&exchange->dispatch.task);
    if (was_in_line)
        return HTTP_OK;
    if (exchange->wait == WAIT_UPLOAD && upload->state == FLOW_BODY && request->head->body_length > 0) {
        struct client_limits limits = client_limits_of(exchange);
        upload->pace.waited_ms += waited_ms;
        if (pace_is_due(&upload->pace, limits.min_rate, limits.body_timeout_ms) &&
            pace_is_too_slow(&upload->pace, limits.min_rate, (int64_t)request->bytes_in))
            return HTTP_ERROR_BODY_TOO_SLOW;
    } else if (exchange->wait == WAIT_DOWNLOAD && !exchange->tunnel) {
        struct client_limits limits = client_limits_of(exchange);
        download->pace.waited_ms += waited_ms;
        if (pace_is_due(&download->pace, limits.min_rate, limits.send_timeout_ms) &&
            reads_too_slowly(exchange, limits.min_rate))
            return HTTP_ERROR_SEND_TIMEOUT;
    }
    return HTTP_OK;
}

static enum http_error time_silence(struct exchange *exchange)
{
    uint64_t left_ms = time_to_deadline_ms(exchange);
    enum wait wait = current_wait(exchange);
    /* Sending does not excuse a client from reading. */
    bool fresh = wait != exchange->wait || exchange->download.moved ||
                 (exchange->dispatch.upload.moved && wait != WAIT_DOWNLOAD);
    uint64_t silence_ms = 0;

    if (!left_ms)
        return HTTP_ERROR_DEADLINE;
    if (!fresh && !exchange->expired)
        return HTTP_OK;
    exchange->wait = (uint8_t)wait;
    exchange_client(exchange)->patient = wait == WAIT_DOWNLOAD && timeouts_of(exchange)->send_ms;
    exchange->dispatch.upload.moved = exchange->download.moved = exchange->expired = false;

    struct wait_limit wait_limit = limit_of_wait(exchange);
    if (!fresh) {
        /* A slow reader may be draining the kernel's buffer, which wakes nobody. */
        const struct connection *connection = wait_limit.reader ? wait_limit.reader->connection : NULL;
        silence_ms = connection ? connection_send_silence_ms(connection) : UNLIMITED;
        if (silence_ms >= wait_limit.limit_ms)
            return wait_limit.error;
    }
    timer_start(&exchange->timer, LESSER(LESSER(wait_limit.limit_ms - silence_ms, left_ms), NEVER_MS));
    return HTTP_OK;
}

enum http_error timing_check(struct exchange *exchange)
{
    enum http_error error = check_pace(exchange);

    return error ? error : time_silence(exchange);
}

void timing_expire(struct timer *timer)
{
    struct exchange *exchange = CONTAINER_OF(timer, struct exchange, timer);

    exchange->expired = true;
    task_wake(&exchange->dispatch.task);
}
