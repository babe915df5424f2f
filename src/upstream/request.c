/*
 * One request to an upstream, over as many tries as the retry policy allows.
 *
 *     CONNECTING  the attempt is finding a connection; on that a stream is opened and the head sent
 *     REPLAYING   the body that an earlier try sent, or that came in while queued, is being sent
 *     OPEN        the request and the response pass straight through
 *     FAILED      every peek gives the error
 *
 * A stream that ends without any answer, or a response with a retry_status, leads from REPLAYING or OPEN back
 * to CONNECTING if retry_decide allows it. For that the body is held, up to 64 KiB, until a response begins.
 */
#include "upstream/request.h"

#include <errno.h>
#include <stdio.h>

#include "base/budget.h"
#include "base/context.h"
#include "base/memory.h"
#include "loop/thread_index.h"
#include "request/error_log.h"
#include "request/tracing.h"
#include "server/discard.h"
#include "server/half_close.h"
#include "server/hang.h"
#include "upstream/attempt.h"
#include "upstream/attempt_health.h"
#include "upstream/own_address.h"
#include "upstream/sticky.h"

enum {
    MOST_HELD_BYTES = 64 * 1024,
    MOST_INTERIM_HEADS = 100, /* each starts response_timeout anew */
};

enum upstream_request_state { REQUEST_CONNECTING, REQUEST_REPLAYING, REQUEST_OPEN, REQUEST_FAILED };

struct upstream_request {
    struct stream stream;
    struct stream *inner; /* on the attempt's connection */
    struct attempt attempt;
    uint64_t discard_bytes, discard_timeout_ms;

    struct head *head;
    struct buffer held;     /* the body so far, while another try may need it */
    struct list copy_entry; /* while all of that has been sent */
    const struct head *trailers;
    uint32_t replayed;
    uint8_t state, error, interim_heads;
    bool holding, ended;
    bool answered;        /* the final head has been judged, and the upstream may be gone */
    bool endless : 1;     /* an event stream */
    bool half_closed : 1; /* in the present try */
    bool stalled : 1;     /* the server takes no more of the body */
};

/* Copies of bodies that are kept only for a retry are the first to go when the budget is tight. */
static void start(void);
CONTEXT_SLOT(struct list, copies, .start = start)

static struct upstream_request *self_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct upstream_request, stream);
}

/* Of the present try. After a reload, it need not be the one that the upstream names. */
static const struct upstream_protocol *protocol_of(const struct upstream_request *self)
{
    return upstream_connection_protocol(self->attempt.connection);
}

static void report_failure(const struct upstream_request *self, enum log_level level, enum http_error error,
                           const char *detail, struct slice quote)
{
    struct server *server = self->attempt.connection->pool->server;
    bool foreign = error == HTTP_ERROR_NOT_HTTP || error == HTTP_ERROR_BAD_RECORD;

    server_count_error(server, server_count_of_error(foreign ? HTTP_ERROR_BAD_RESPONSE : error));
    request_log_quoting(self->attempt.request, level, quote, "upstream %s, server %s: %s: %s",
                        server->upstream_name, server->label, http_error_info(error)->type, detail);
}

static void report_flaw(const struct upstream_request *self)
{
    const struct server *server = self->attempt.connection->pool->server;

    request_log(self->attempt.request, LEVEL_WARN,
                "upstream %s, server %s: mended a response with %s; its connection is not reused",
                server->upstream_name, server->label, flaw_text(self->inner->flaw));
}

static void end_span(const struct upstream_request *self, enum http_error error)
{
    const struct attempt *attempt = &self->attempt;
    const struct server *server = attempt->connection ? attempt->connection->pool->server : NULL;

    attempt->request->tracing->methods->end_try(
        attempt->request, server ? server->upstream_name : upstream_name(attempt->upstream), server, error);
}

/* `read_away` is for a response that is sound but not wanted. */
static void end_try(struct upstream_request *self, enum http_error why, bool read_away)
{
    struct upstream_connection *connection = self->attempt.connection;
    struct stream *inner = self->inner;
    struct client *client = self->attempt.request->client;

    list_remove(&self->copy_entry);
    self->attempt.connection = NULL;
    self->inner = NULL;
    self->stream.connection = NULL;
    if (inner && read_away && upstream_connection_needs_discard(connection, inner) &&
        discard_response(connection, inner,
                         &(struct discard_limits){.bytes = self->discard_bytes, self->discard_timeout_ms},
                         self->attempt.asked_us))
        return;

    bool fit = inner && upstream_connection_close_stream(connection, inner, why);
    if (fit && upstream_connection_is_for_one_client(connection) && client)
        pool_keep_for_client(connection, client);
    else if (connection)
        pool_put_back(connection, fit);
}

static void fail(struct upstream_request *self, enum http_error error)
{
    self->error = (uint8_t)error;
    self->state = REQUEST_FAILED;
}

/* As NTLM does. */
static bool authenticates_connection(const struct upstream_request *self)
{
    const struct upstream_protocol *protocol = protocol_of(self);

    return head_has(self->head, FIELD_AUTHORIZATION) && protocol->authenticates_connection &&
           protocol->authenticates_connection(self->head);
}

static void open_stream(struct upstream_request *self)
{
    struct upstream_connection *connection = self->attempt.connection;

    self->head->default_host = slice_from(connection->pool->server->authority);
    if (!(self->inner =
              upstream_connection_open_stream(connection, self->attempt.request, self->stream.owner))) {
        fail(self, HTTP_ERROR_OVERLOADED);
        return;
    }
    self->stream.connection = self->inner->connection;
    connection->is_private |= authenticates_connection(self);
    stream_send_head(self->inner, self->head);
    self->half_closed =
        protocol_of(self)->dials_each_time && half_close_if_safe(connection, self->attempt.request);
    self->replayed = 0;
    self->state = REQUEST_REPLAYING;
}

static void find_connection(struct upstream_request *self)
{
    enum attempt_state state = attempt_advance(&self->attempt);

    self->stream.preparing = state != ATTEMPT_CONNECTED && state != ATTEMPT_FAILED;
    self->stream.queued = state == ATTEMPT_QUEUED;
    if (state == ATTEMPT_CONNECTED)
        open_stream(self);
    else if (state == ATTEMPT_FAILED)
        fail(self, self->attempt.error);
}

static void offer_copy(struct upstream_request *self)
{
    if (buffer_length(&self->held) && !list_is_linked(&self->copy_entry))
        list_append(copies(), &self->copy_entry);
}

static void replay(struct upstream_request *self)
{
    while (self->replayed < buffer_length(&self->held)) {
        size_t count = stream_send_data(self->inner, slice_skip(buffer_slice(&self->held), self->replayed));
        if (!count)
            return;
        self->replayed += (uint32_t)count;
    }
    if (self->ended && !stream_send_end(self->inner, self->trailers))
        return;
    attempt_note_sent(&self->attempt, self->ended);
    self->state = REQUEST_OPEN;
    offer_copy(self);
}

/* Returns whether more of the request can be sent. */
static bool advance(struct upstream_request *self)
{
    if (self->state == REQUEST_CONNECTING)
        find_connection(self);
    if (self->state == REQUEST_REPLAYING)
        replay(self);
    return self->state == REQUEST_OPEN;
}

static void stop_holding(struct upstream_request *self)
{
    self->holding = false;
    if (self->state == REQUEST_OPEN)
        buffer_clear(&self->held);
    list_remove(&self->copy_entry);
}

static void drop_copies(void)
{
    while (!list_is_empty(copies()))
        stop_holding(CONTAINER_OF(copies()->next, struct upstream_request, copy_entry));
}

static void start(void)
{
    list_init(copies());
    budget_set_reclaimer(drop_copies);
}

/* A request that is not safe to repeat is held only while it may yet prove not to have been received. */
static bool is_worth_holding(const struct upstream_request *self)
{
    return head_is_idempotent(self->head) || protocol_of(self)->reports_unprocessed ||
           !self->attempt.connection->socket.has_sent;
}

static bool may_have_been_received(const struct upstream_request *self, enum http_error error)
{
    return error != HTTP_ERROR_UNPROCESSED &&
           (protocol_of(self)->reports_unprocessed || self->attempt.connection->socket.has_sent);
}

static bool try_again(struct upstream_request *self, enum http_error error, bool stale)
{
    bool sent = may_have_been_received(self, error);
    bool unprocessed = error == HTTP_ERROR_UNPROCESSED && self->attempt.connection->session;
    struct failure failure = {.error = error,
                              .sent = sent,
                              .repeatable = self->holding && (!sent || head_is_idempotent(self->head)),
                              .stale = stale && !unprocessed,
                              .unprocessed = unprocessed};

    if (!attempt_retry(&self->attempt, failure))
        return false;
    if (error && !stale)
        report_failure(self, LEVEL_WARN, error, "trying again", NO_SLICE);
    if (tracing_is_sampled(self->attempt.request))
        end_span(self, error);
    /* An answer may come before the request has left, which it would do while that was read away. */
    end_try(self, error, !error && sent);
    self->state = REQUEST_CONNECTING;
    return true;
}

static const char *stale_advice(const struct upstream_connection *connection, enum http_error error)
{
    if (connection->socket.read_error == ETIMEDOUT)
        return "A pooled connection went silent under a request that is not safe to repeat.";
    if (error == HTTP_ERROR_NOT_HTTP)
        return "Stray bytes on a pooled connection met a request that is not safe to repeat.";
    return "it closed a pooled connection under a request that is not safe to repeat; if it was not "
           "restarting, set idle_timeout below its own";
}

/* What is not HTTP on a connection that has served before is left over from then, and no answer to this. */
static bool is_unanswered(const struct upstream_request *self, enum http_error error)
{
    if (error == HTTP_ERROR_NOT_HTTP)
        return self->attempt.connection->reused && !self->interim_heads;
    return (error == HTTP_ERROR_TERMINATED || error == HTTP_ERROR_UNPROCESSED) && !self->answered;
}

static const char *excuse_for(const struct upstream_request *self, enum http_error error)
{
    const struct upstream_protocol *protocol = protocol_of(self);

    return error == HTTP_ERROR_TERMINATED && !self->answered && protocol->excuse_close
               ? protocol->excuse_close(self->attempt.request)
               : NULL;
}

/* Returns whether the request is being tried again. */
static bool recover(struct upstream_request *self, const struct stream_item *failure)
{
    struct upstream_connection *connection = self->attempt.connection;
    enum http_error error = failure->error;
    bool unanswered = is_unanswered(self, error);
    /* A session may lose one stream and live on. */
    bool stale =
        unanswered && connection->reused &&
        (connection->session ? upstream_connection_is_spent(connection) : error != HTTP_ERROR_UNPROCESSED);
    const char *excuse = excuse_for(self, error), *detail = excuse ? excuse : http_error_info(error)->text;

    if (self->half_closed && !excuse && half_close_note_failure(connection, error) && unanswered &&
        try_again(self, error, true))
        return true;
    /* In TLS 1.3 a server rejects our certificate only after the handshake. */
    if (unanswered && !connection->reused && tls_failure(&connection->socket)) {
        error = HTTP_ERROR_TLS_PROTOCOL;
        detail = tls_failure(&connection->socket);
    }
    if (stale)
        pool_note_stale(connection);
    else if (!self->answered && !excuse && error != HTTP_ERROR_OVERLOADED && error != HTTP_ERROR_UNPROCESSED)
        attempt_note_failure(&self->attempt, http_error_info(error)->type);
    if (unanswered && try_again(self, error, stale || error == HTTP_ERROR_UNPROCESSED))
        return true;
    if (error != HTTP_ERROR_TERMINATED || !self->answered)
        report_failure(self, LEVEL_ERROR, error, stale ? stale_advice(connection, error) : detail,
                       failure->data);
    fail(self, error);
    return false;
}

/* The client gets an empty download, and nothing else would say why. */
static void warn_of_unfollowed_redirect(const struct request *request)
{
    if (!request->subrequest && !request->route_config->accel_redirect)
        request_log(
            request, LEVEL_WARN,
            "route %s passes an X-Accel-Redirect on to the client; set accel_redirect = on to follow it",
            request->route);
}

/* Returns whether the response is passed on. */
static bool judge_response(struct upstream_request *self, struct head *response)
{
    const struct upstream *upstream = self->attempt.upstream;
    struct upstream_connection *connection = self->attempt.connection;
    char cause[32];

    if (tracing_is_sampled(self->attempt.request))
        self->attempt.request->tracing->methods->note_response(self->attempt.request, response);
    /* The server's goodbye to an idle connection may have crossed our request. */
    if (response->status == protocol_of(self)->idle_close_status && connection->reused &&
        !self->attempt.retries.had_free_retry && try_again(self, HTTP_ERROR_TERMINATED, true))
        return false;
    upstream_connection_note_response(connection, response);
    server_set_suspect(connection->pool->server, response->status >= 500);
    if (status_set_has(&upstream->fail_statuses, response->status)) {
        server_count_error(connection->pool->server, SERVER_FAIL_STATUS);
        snprintf(cause, sizeof cause, "status %u", response->status);
        attempt_note_failure(&self->attempt, cause);
    } else {
        attempt_note_success(&self->attempt);
    }
    if (status_set_has(&upstream->retry_statuses, response->status) && try_again(self, HTTP_OK, false))
        return false;
    if (own_address_may_be_in(response, self->attempt.request))
        own_address_turn_back(response, self->attempt.request, connection->pool->server);
    if (UNLIKELY(head_has(response, FIELD_X_ACCEL_REDIRECT)))
        warn_of_unfollowed_redirect(self->attempt.request);
    if (upstream->config->sticky_cookie)
        sticky_set_cookie(upstream, connection->pool->server, self->attempt.request, response);
    response->personal = connection->is_private;
    share_note_response(&self->attempt.share, upstream);
    self->answered = true;
    self->attempt.request->trace.answered_us = clock_now_us();
    self->endless = head_is_event_stream(response);
    return true;
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct upstream_request *self = self_of(stream);

    for (;;) {
        /* The holder may have found the way blocked just before. */
        if (self->state != REQUEST_OPEN && advance(self))
            task_wake(stream->owner);
        if (self->state == REQUEST_FAILED)
            return stream_failure(item, self->error);
        if (!self->inner)
            return STREAM_WAIT;

        enum stream_event event = stream_peek(self->inner, item);
        if (UNLIKELY(self->interim_heads == MOST_INTERIM_HEADS) && event == STREAM_HEAD &&
            head_is_interim(item->head))
            event = stream_failure(item, HTTP_ERROR_ENDLESS_INTERIM);
        if (event == STREAM_FAILED && recover(self, item)) {
            item->data = NO_SLICE;
            continue;
        }
        if (UNLIKELY(self->inner->flaw != stream->flaw) && event != STREAM_FAILED &&
            (stream->flaw = self->inner->flaw))
            report_flaw(self);
        if (event != STREAM_HEAD || self->answered)
            return event;
        hang_note_answer(self->attempt.connection->pool, self->attempt.asked_us);
        if (head_is_interim(item->head) || judge_response(self, item->head)) {
            stop_holding(self);
            return event;
        }
    }
}

static void consume(struct stream *stream, size_t count)
{
    struct upstream_request *self = self_of(stream);

    self->interim_heads += !self->answered;
    stream_consume(self->inner, count);
}

static bool send_head(struct stream *stream, struct head *head)
{
    struct upstream_request *self = self_of(stream);

    self->head = head;
    self->attempt.request->trace.started_us = clock_now_us();
    if (tracing_is_sampled(self->attempt.request))
        self->attempt.request->tracing->methods->begin_tries(self->attempt.request, head);
    advance(self);
    return true;
}

static bool hold(struct upstream_request *self, struct slice data)
{
    /* Asking the budget may drop this very copy. */
    if (budget_is(BUDGET_TIGHT) || !self->holding ||
        buffer_length(&self->held) + data.length > MOST_HELD_BYTES ||
        !buffer_reserve(&self->held, data.length))
        return false;
    buffer_append(&self->held, data);
    return true;
}

/* A queued request is taken in as far as it can be held: only past its end does a client's leaving show. */
static size_t send_data(struct stream *stream, struct slice data)
{
    struct upstream_request *self = self_of(stream);

    if (!advance(self))
        return stream->queued && hold(self, data) ? data.length : 0;

    size_t count = stream_send_data(self->inner, data);
    self->stalled = count < data.length;
    if (count)
        attempt_note_sent(&self->attempt, false);
    if (count && self->holding && !(is_worth_holding(self) && hold(self, slice_take(data, count))))
        stop_holding(self);
    offer_copy(self);
    return count;
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    struct upstream_request *self = self_of(stream);
    bool open = advance(self);

    self->stalled = open && !stream_send_end(self->inner, trailers);
    if (open ? self->stalled : !stream->queued)
        return false;
    if (open)
        attempt_note_sent(&self->attempt, true);
    self->trailers = trailers;
    self->ended = true;
    return true;
}

static bool direct_io(struct stream *stream, bool sending, struct stream_direct_io *direct_io)
{
    struct upstream_request *self = self_of(stream);

    return self->state == REQUEST_OPEN && !(sending && self->holding) &&
           stream_direct_io(self->inner, sending, direct_io);
}

/* And the response may well end soon. */
static bool is_no_fault_of_server(enum http_error why)
{
    return why == HTTP_OK || why == HTTP_ERROR_CLIENT_GONE || why == HTTP_ERROR_SEND_TIMEOUT;
}

static bool was_given_up(enum http_error why)
{
    return why == HTTP_ERROR_DEADLINE || why == HTTP_ERROR_CLIENT_GONE || why == HTTP_ERROR_CLIENT_HUNG_UP ||
           why == HTTP_ERROR_STREAM_TIMEOUT;
}

/* And not for its own client. */
static bool waits_for_server(const struct upstream_request *self)
{
    return self->ended || self->stalled || self->state == REQUEST_REPLAYING ||
           self->attempt.connection->socket.blocked;
}

static void release(struct stream *stream, enum http_error why)
{
    struct upstream_request *self = self_of(stream);

    if (why == HTTP_ERROR_RESPONSE_TIMEOUT && self->inner)
        report_failure(self, LEVEL_ERROR, why,
                       thread_is_worker() ? "silent for longer than the route's response_timeout"
                                          : http_error_info(why)->text,
                       NO_SLICE);
    if (!self->answered && self->inner && self->state != REQUEST_FAILED &&
        (why == HTTP_ERROR_RESPONSE_TIMEOUT || (was_given_up(why) && waits_for_server(self))))
        attempt_note_silence(&self->attempt, why == HTTP_ERROR_RESPONSE_TIMEOUT);
    /* A server may close its connection after a whole response. */
    if (tracing_is_sampled(self->attempt.request) && self->head)
        end_span(self, self->error && !(self->answered && self->error == HTTP_ERROR_TERMINATED) ? self->error
                                                                                                : why);
    attempt_end(&self->attempt);
    end_try(self, why, is_no_fault_of_server(why) && !self->endless);
    buffer_clear(&self->held);
    memory_give(self, sizeof *self);
}

static bool migrate(struct stream *stream, const struct upstream *upstream)
{
    struct attempt *attempt = &self_of(stream)->attempt;
    bool same = upstream && upstream->state == attempt->upstream->state &&
                upstream->protocol == attempt->upstream->protocol;

    if (same)
        attempt->upstream = upstream;
    return same;
}

static const struct stream_methods methods = {
    .peek = peek,
    .consume = consume,
    .send_head = send_head,
    .send_data = send_data,
    .send_end = send_end,
    .release = release,
    .direct_io = direct_io,
    .migrate = migrate,
};

struct stream *upstream_request_open(const struct upstream *upstream, struct request *request,
                                     struct task *owner)
{
    struct upstream_request *self = memory_take(sizeof *self);

    if (!self)
        return NULL;
    *self = (struct upstream_request){
        .stream = {.methods = &methods, .owner = owner, .remote = true},
        .discard_bytes = upstream->config->discard_size,
        .discard_timeout_ms = upstream->config->discard_timeout_ms,
        .holding = true,
    };
    attempt_init(&self->attempt, upstream, request, owner);
    return &self->stream;
}
