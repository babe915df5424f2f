#include "upstream/call.h"

#include <errno.h>

#include "base/log.h"
#include "base/memory.h"
#include "http1/fetch.h"
#include "net/socket.h"

enum { MOST_HELD_BYTES = 64 * 1024 };

enum call_state { CALL_CHOOSING, CALL_CONNECTING, CALL_REPLAYING, CALL_OPEN, CALL_FAILED };

struct call {
    struct stream stream;
    const struct upstream *upstream;
    struct link *link;
    struct stream *inner;
    struct timer timer;

    struct head *request;
    struct buffer held; /* the body so far, while another try may need it */
    const struct head *trailers;
    size_t replayed;
    bool holding, ended;

    size_t first_choice, refusals;
    bool redialled, expired;
    enum call_state state;
    enum http_error error;
};

static _Thread_local size_t rotation;

static struct call *call_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct call, stream);
}

static void log_failure(const struct server *server, enum http_error error, const char *detail)
{
    log_folded(LEVEL_ERROR, "upstream %s, server %s: %s: %s", server->upstream_name, server->label,
               http_error_info(error)->type, detail);
}

static void end_try(struct call *call, enum http_error why)
{
    bool reusable = call->inner && http1_fetch_is_reusable(call->inner);

    if (call->inner)
        stream_release(call->inner, why);
    if (call->link)
        (reusable ? link_keep : link_close)(call->link);
    timer_stop(&call->timer);
    call->link = NULL;
    call->inner = NULL;
    call->stream.connection = NULL;
}

static void fail(struct call *call, enum http_error error)
{
    call->error = error;
    call->state = CALL_FAILED;
}

static void fail_to_connect(struct call *call, const struct server *server, int cause)
{
    enum http_error error = HTTP_ERROR_REFUSED;

    if (socket_error_is_ours(cause))
        error = HTTP_ERROR_OVERLOADED;
    else if (cause == ETIMEDOUT)
        error = HTTP_ERROR_CONNECT_TIMEOUT;
    else if (cause == ENETUNREACH || cause == EHOSTUNREACH)
        error = HTTP_ERROR_UNROUTABLE;
    log_failure(server, error,
                cause == ETIMEDOUT ? "no connection within connect_timeout" : error_text(cause));
    end_try(call, error);
    call->state = CALL_CHOOSING;
    if (++call->refusals >= call->upstream->server_count)
        fail(call, error);
}

static void open_stream(struct call *call)
{
    timer_stop(&call->timer);
    call->inner = http1_fetch(&call->link->connection, call->stream.owner);
    if (!call->inner) {
        end_try(call, HTTP_ERROR_OVERLOADED);
        fail(call, HTTP_ERROR_OVERLOADED);
        return;
    }
    call->stream.connection = &call->link->connection;
    call->link->connection.has_sent = false;
    call->request->default_host = slice_from(call->link->pool->server->authority);
    stream_send_head(call->inner, call->request);
    call->replayed = 0;
    call->state = CALL_REPLAYING;
}

static bool choose(struct call *call)
{
    if (!call->upstream->server_count) {
        fail(call, HTTP_ERROR_DNS);
        return false;
    }
    struct pool *pool = upstream_pool(call->upstream, call->first_choice + call->refusals);
    if (!call->redialled && (call->link = pool_take_idle(pool))) {
        open_stream(call);
    } else if ((call->link = pool_dial(pool, call->stream.owner))) {
        call->expired = false;
        timer_start(&call->timer, call->upstream->config->connect_timeout_ms);
        call->state = CALL_CONNECTING;
    } else {
        fail_to_connect(call, pool->server, errno);
    }
    return true;
}

static bool await_connection(struct call *call)
{
    const struct connection *connection = &call->link->connection;

    if (connection->connecting && !call->expired)
        return false;
    if (connection->connecting || connection->write_error)
        fail_to_connect(call, call->link->pool->server,
                        connection->connecting ? ETIMEDOUT : connection->write_error);
    else
        open_stream(call);
    return true;
}

static bool replay(struct call *call)
{
    while (call->replayed < buffer_length(&call->held)) {
        size_t count = stream_send_data(call->inner, slice_skip(buffer_slice(&call->held), call->replayed));
        if (!count)
            return false;
        call->replayed += count;
    }
    if (call->ended && !stream_send_end(call->inner, call->trailers))
        return false;
    call->state = CALL_OPEN;
    return false;
}

static bool step(struct call *call)
{
    switch (call->state) {
    case CALL_CHOOSING: return choose(call);
    case CALL_CONNECTING: return await_connection(call);
    case CALL_REPLAYING: return replay(call);
    case CALL_OPEN:
    case CALL_FAILED: return false;
    }
    UNREACHABLE();
}

/* Returns whether more of the request can be sent. */
static bool advance(struct call *call)
{
    while (step(call))
        continue;
    call->stream.preparing = call->state == CALL_CONNECTING;
    return call->state == CALL_OPEN;
}

static void stop_holding(struct call *call)
{
    call->holding = false;
    if (call->state == CALL_OPEN)
        buffer_clear(&call->held);
}

static bool may_send_again(const struct call *call)
{
    return call->holding && (head_is_idempotent(call->request) || !call->link->connection.has_sent);
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct call *call = call_of(stream);

    for (;;) {
        if (call->state != CALL_OPEN && advance(call))
            task_wake(stream->owner);
        if (call->state == CALL_FAILED)
            return stream_failure(item, call->error);
        if (!call->inner)
            return STREAM_WAIT;

        enum stream_event event = stream_peek(call->inner, item);
        if (event == STREAM_HEAD)
            stop_holding(call);
        if (event != STREAM_FAILED)
            return event;
        if (item->error != HTTP_ERROR_TERMINATED || !call->link->reused || !may_send_again(call)) {
            log_failure(call->link->pool->server, item->error, http_error_info(item->error)->text);
            fail(call, item->error);
            return event;
        }
        end_try(call, item->error);
        call->redialled = true;
        call->state = CALL_CHOOSING;
    }
}

static void consume(struct stream *stream, size_t count)
{
    struct call *call = call_of(stream);

    stream_consume(call->inner, count);
}

static bool send_head(struct stream *stream, struct head *request)
{
    struct call *call = call_of(stream);

    call->request = request;
    advance(call);
    return true;
}

static size_t send_data(struct stream *stream, struct slice data)
{
    struct call *call = call_of(stream);
    size_t count = advance(call) ? stream_send_data(call->inner, data) : 0;

    if (count && call->holding) {
        if (may_send_again(call) && buffer_length(&call->held) + count <= MOST_HELD_BYTES &&
            buffer_reserve(&call->held, count))
            buffer_append(&call->held, slice_take(data, count));
        else
            stop_holding(call);
    }
    return count;
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    struct call *call = call_of(stream);

    if (!advance(call) || !stream_send_end(call->inner, trailers))
        return false;
    call->trailers = trailers;
    call->ended = true;
    return true;
}

static bool bypass(struct stream *stream, bool sending, struct stream_bypass *bypass)
{
    struct call *call = call_of(stream);

    return call->state == CALL_OPEN && !(sending && call->holding) &&
           stream_bypass(call->inner, sending, bypass);
}

static void release(struct stream *stream, enum http_error why)
{
    struct call *call = call_of(stream);

    if (why == HTTP_ERROR_RESPONSE_TIMEOUT && call->link)
        log_failure(call->link->pool->server, why, "silent for longer than the route's response_timeout");
    end_try(call, why);
    buffer_clear(&call->held);
    memory_give(call, sizeof *call);
}

static const struct stream_methods methods = {
    .peek = peek,
    .consume = consume,
    .send_head = send_head,
    .send_data = send_data,
    .send_end = send_end,
    .release = release,
    .bypass = bypass,
};

static void on_timeout(struct timer *timer)
{
    struct call *call = CONTAINER_OF(timer, struct call, timer);

    call->expired = true;
    task_wake(call->stream.owner);
}

struct stream *upstream_call(const struct upstream *upstream, struct task *owner)
{
    struct call *call = memory_take(sizeof *call);

    if (!call)
        return NULL;
    *call = (struct call){
        .stream = {.methods = &methods, .owner = owner},
        .upstream = upstream,
        .timer.expire = on_timeout,
        .holding = true,
        .first_choice = rotation++,
    };
    return &call->stream;
}
