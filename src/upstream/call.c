#include "upstream/call.h"

#include <stdio.h>

#include "base/budget.h"
#include "base/context.h"
#include "base/log.h"
#include "base/memory.h"
#include "upstream/discard.h"
#include "upstream/search.h"

enum {
    MOST_HELD_BYTES = 64 * 1024,
    MOST_INTERIM_HEADS = 100, /* each starts response_timeout anew */
};

enum call_state { CALL_SEARCHING, CALL_REPLAYING, CALL_OPEN, CALL_FAILED };

struct call {
    struct stream stream;
    struct stream *inner; /* on the search's link */
    struct search search;
    struct discard_limits discard;

    struct head *head;
    struct buffer held;    /* the body so far, while another try may need it */
    struct list copy_link; /* while all of that has been sent */
    const struct head *trailers;
    uint32_t replayed;
    uint8_t state, error, interim_heads;
    bool holding, ended;
    bool answered; /* the final head has been judged, and the upstream may be gone */
    bool endless;  /* an event stream */
};

/* Copies of bodies that are kept only for a retry are the first to go when the budget is tight. */
static void start(void);
CONTEXT_SLOT(struct list, copies, .start = start)

static struct call *call_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct call, stream);
}

static void report_failure(const struct call *call, enum log_level level, enum http_error error,
                           const char *detail)
{
    struct server *server = call->search.link->pool->server;

    server_count_error(server, server_count_of_error(error));
    log_folded(level, "upstream %s, server %s: %s: %s", server->upstream_name, server->label,
               http_error_info(error)->type, detail);
}

/* `read_away` is for a response that is sound but not wanted. */
static void end_try(struct call *call, enum http_error why, bool read_away)
{
    struct link *link = call->search.link;
    struct stream *inner = call->inner;
    struct client *client = call->search.request->client;

    list_remove(&call->copy_link);
    call->search.link = NULL;
    call->inner = NULL;
    call->stream.connection = NULL;
    if (inner && read_away && link_needs_reading_away(link, inner)) {
        discard_start(link, inner, call->discard);
        return;
    }
    bool fit = inner && link_close_stream(link, inner, why);
    if (fit && (link->personal || link_is_announced(link)) && client)
        link_keep_for(link, client);
    else if (link)
        link_leave(link, fit);
}

static void fail(struct call *call, enum http_error error)
{
    call->error = (uint8_t)error;
    call->state = CALL_FAILED;
}

/* These schemes authenticate the connection, not the request. */
static bool authenticates_connection(const struct head *request)
{
    if (!head_has(request, FIELD_AUTHORIZATION))
        return false;
    HEAD_EACH(field, request)
        if (field->id == FIELD_AUTHORIZATION &&
            (slice_starts_with_nocase(field_value(field), SLICE("NTLM")) ||
             slice_starts_with_nocase(field_value(field), SLICE("Negotiate"))))
            return true;
    return false;
}

static void open_stream(struct call *call)
{
    struct link *link = call->search.link;

    if (!(call->inner = link_open_stream(link, call->stream.owner))) {
        fail(call, HTTP_ERROR_OVERLOADED);
        return;
    }
    call->stream.connection = call->inner->connection;
    link->personal |= !link->multiplexed && authenticates_connection(call->head);
    call->head->default_host = slice_from(link->pool->server->authority);
    stream_send_head(call->inner, call->head);
    call->replayed = 0;
    call->state = CALL_REPLAYING;
}

static void search(struct call *call)
{
    enum search_state state = search_advance(&call->search);

    call->stream.preparing = state != SEARCH_FOUND && state != SEARCH_FAILED;
    call->stream.queued = state == SEARCH_QUEUED;
    if (state == SEARCH_FOUND)
        open_stream(call);
    else if (state == SEARCH_FAILED)
        fail(call, call->search.error);
}

static void offer_copy(struct call *call)
{
    if (buffer_length(&call->held) && !list_is_linked(&call->copy_link))
        list_append(copies(), &call->copy_link);
}

static void replay(struct call *call)
{
    while (call->replayed < buffer_length(&call->held)) {
        size_t count = stream_send_data(call->inner, slice_skip(buffer_slice(&call->held), call->replayed));
        if (!count)
            return;
        call->replayed += (uint32_t)count;
    }
    if (call->ended && !stream_send_end(call->inner, call->trailers))
        return;
    call->state = CALL_OPEN;
    offer_copy(call);
}

/* Returns whether more of the request can be sent. */
static bool advance(struct call *call)
{
    if (call->state == CALL_SEARCHING)
        search(call);
    if (call->state == CALL_REPLAYING)
        replay(call);
    return call->state == CALL_OPEN;
}

static void stop_holding(struct call *call)
{
    call->holding = false;
    if (call->state == CALL_OPEN)
        buffer_clear(&call->held);
    list_remove(&call->copy_link);
}

static void drop_copies(void)
{
    while (!list_is_empty(copies()))
        stop_holding(CONTAINER_OF(copies()->next, struct call, copy_link));
}

static void start(void)
{
    list_init(copies());
    budget_set_reclaimer(drop_copies);
}

/* An HTTP/2 server may yet say that it never looked at the request. */
static bool is_worth_holding(const struct call *call)
{
    const struct link *link = call->search.link;

    return head_is_idempotent(call->head) || link->multiplexed || !link->connection.has_sent;
}

static bool try_again(struct call *call, enum http_error error, bool stale)
{
    const struct link *link = call->search.link;
    bool sent = link->multiplexed ? error != HTTP_ERROR_UNPROCESSED : link->connection.has_sent;
    struct setback setback = {.error = error,
                              .sent = sent,
                              .repeatable = call->holding && (!sent || head_is_idempotent(call->head)),
                              .stale = stale};

    if (!search_again(&call->search, setback))
        return false;
    if (error && !stale)
        report_failure(call, LEVEL_WARN, error, "trying again");
    end_try(call, error, !error);
    call->state = CALL_SEARCHING;
    return true;
}

/* Returns whether the request is being tried again. */
static bool recover(struct call *call, enum http_error error)
{
    struct link *link = call->search.link;
    bool unanswered = (error == HTTP_ERROR_TERMINATED || error == HTTP_ERROR_UNPROCESSED) && !call->answered;
    bool stale = unanswered && link->reused && (!link->multiplexed || link_is_over(link));
    const char *detail = http_error_info(error)->text;

    /* In TLS 1.3 a server rejects our certificate only after the handshake. */
    if (unanswered && !link->reused && tls_failure(&link->connection)) {
        error = HTTP_ERROR_TLS_PROTOCOL;
        detail = tls_failure(&link->connection);
    }
    if (stale)
        link_note_stale(link);
    else if (!call->answered && error != HTTP_ERROR_OVERLOADED && error != HTTP_ERROR_UNPROCESSED)
        search_note_failure(&call->search, http_error_info(error)->type);
    if (unanswered && try_again(call, error, stale || error == HTTP_ERROR_UNPROCESSED))
        return true;
    if (stale)
        report_failure(
            call, LEVEL_ERROR, error,
            "it closed a pooled connection under a request that is not safe to repeat; if it was not "
            "restarting, set idle_timeout below its own");
    else if (error != HTTP_ERROR_TERMINATED || !call->answered)
        report_failure(call, LEVEL_ERROR, error, detail);
    fail(call, error);
    return false;
}

static void set_sticky_cookie(const struct call *call, struct head *response)
{
    const struct upstream *upstream = call->search.upstream;
    const char *name = upstream->config->sticky_cookie->text;
    struct buffer cookie = {0};
    char token[16];

    roster_token(upstream, call->search.link->pool->server, token);
    if (slice_equal(head_get_cookie(call->head, slice_from(name)), (struct slice){token, sizeof token}))
        return;
    buffer_printf(&cookie, "%s=%.16s; Path=/; HttpOnly; SameSite=Lax%s", name, token,
                  call->search.request->secure ? "; Secure" : "");
    head_add_known(response, FIELD_SET_COOKIE, head_keep(response, &cookie));
}

/* Returns whether the response is passed on. */
static bool judge_response(struct call *call, struct head *response)
{
    const struct upstream *upstream = call->search.upstream;
    struct link *link = call->search.link;
    char cause[32];

    /* Some servers say goodbye to an idle connection with a 408, which crossed our request. */
    if (response->status == 408 && link->reused && !link->multiplexed && !call->search.retries.had_free_one &&
        try_again(call, HTTP_ERROR_TERMINATED, true))
        return false;
    link->announced_ms = lifetime_announced_ms(response);
    link->pool->suspect = response->status >= 500;
    if (status_set_has(&upstream->fail_statuses, response->status)) {
        server_count_error(link->pool->server, SERVER_FAIL_STATUS);
        snprintf(cause, sizeof cause, "status %u", response->status);
        search_note_failure(&call->search, cause);
    } else {
        search_note_success(&call->search);
    }
    if (status_set_has(&upstream->retry_statuses, response->status) && try_again(call, HTTP_OK, false))
        return false;
    if (upstream->config->sticky_cookie)
        set_sticky_cookie(call, response);
    call->answered = true;
    call->search.request->trace.answered_us = clock_now_us();
    call->endless = head_is_event_stream(response);
    return true;
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct call *call = call_of(stream);

    for (;;) {
        /* The holder may have found the way blocked just before. */
        if (call->state != CALL_OPEN && advance(call))
            task_wake(stream->owner);
        if (call->state == CALL_FAILED)
            return stream_failure(item, call->error);
        if (!call->inner)
            return STREAM_WAIT;

        enum stream_event event = stream_peek(call->inner, item);
        if (UNLIKELY(call->interim_heads == MOST_INTERIM_HEADS) && event == STREAM_HEAD &&
            head_is_interim(item->head))
            event = stream_failure(item, HTTP_ERROR_ENDLESS_INTERIM);
        if (event == STREAM_FAILED && recover(call, item->error))
            continue;
        if (event != STREAM_HEAD || call->answered)
            return event;
        if (head_is_interim(item->head) || judge_response(call, item->head)) {
            stop_holding(call);
            return event;
        }
    }
}

static void consume(struct stream *stream, size_t count)
{
    struct call *call = call_of(stream);

    call->interim_heads += !call->answered;
    stream_consume(call->inner, count);
}

static bool send_head(struct stream *stream, struct head *head)
{
    struct call *call = call_of(stream);

    call->head = head;
    advance(call);
    return true;
}

static bool hold(struct call *call, struct slice data)
{
    /* Asking the budget may drop this very copy. */
    if (budget_is(BUDGET_TIGHT) || !call->holding ||
        buffer_length(&call->held) + data.length > MOST_HELD_BYTES ||
        !buffer_reserve(&call->held, data.length))
        return false;
    buffer_append(&call->held, data);
    return true;
}

/* A queued request is taken in as far as it can be held: only past its end does a client's leaving show. */
static size_t send_data(struct stream *stream, struct slice data)
{
    struct call *call = call_of(stream);

    if (!advance(call))
        return stream->queued && hold(call, data) ? data.length : 0;

    size_t count = stream_send_data(call->inner, data);
    if (count && call->holding && !(is_worth_holding(call) && hold(call, slice_take(data, count))))
        stop_holding(call);
    offer_copy(call);
    return count;
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    struct call *call = call_of(stream);

    if (advance(call) ? !stream_send_end(call->inner, trailers) : !stream->queued)
        return false;
    call->trailers = trailers;
    call->ended = true;
    return true;
}

static bool direct_io(struct stream *stream, bool sending, struct stream_direct_io *direct_io)
{
    struct call *call = call_of(stream);

    return call->state == CALL_OPEN && !(sending && call->holding) &&
           stream_direct_io(call->inner, sending, direct_io);
}

static void release(struct stream *stream, enum http_error why)
{
    struct call *call = call_of(stream);

    if (why == HTTP_ERROR_RESPONSE_TIMEOUT && call->inner) {
        report_failure(call, LEVEL_ERROR, why, "silent for longer than the route's response_timeout");
        if (!call->answered)
            search_note_failure(&call->search, http_error_info(why)->type);
    }
    search_end(&call->search);
    end_try(call, why, (why == HTTP_ERROR_CLIENT_GONE || why == HTTP_ERROR_SEND_TIMEOUT) && !call->endless);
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
    .direct_io = direct_io,
};

struct stream *upstream_call(const struct upstream *upstream, struct request *request, struct task *owner)
{
    struct call *call = memory_take(sizeof *call);

    if (!call)
        return NULL;
    *call = (struct call){
        .stream = {.methods = &methods, .owner = owner},
        .discard = {upstream->config->discard_size, upstream->config->discard_timeout_ms},
        .holding = true,
    };
    search_init(&call->search, upstream, request, owner);
    return &call->stream;
}
