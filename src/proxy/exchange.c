/*
 * An exchange is two flows, each of which goes from HEAD through BODY to DONE: the upload, which the dispatch
 * moves, and the download. Each run of the task moves both as far as they go, and then starts the timer.
 *
 * An error while the download is at its HEAD abandons the upload and is answered. A later or a second one
 * cuts the response. The head of a tunnel puts both flows in BODY. The exchange ends when the download is
 * DONE and the upload is no longer wanted.
 */
#include "proxy/exchange.h"

#include "base/budget.h"
#include "base/memory.h"
#include "http/date.h"
#include "http/grpc.h"
#include "http/websocket.h"
#include "proxy/access_log.h"
#include "proxy/forwarding.h"
#include "proxy/migration.h"
#include "proxy/runtime_config.h"
#include "proxy/timing.h"
#include "request/error_log.h"
#include "request/tracing.h"

static enum http_error read_request(struct exchange *exchange)
{
    struct request *request = &exchange->dispatch.request;
    struct stream_item item = {0};
    enum stream_event event = stream_peek(exchange_client(exchange), &item);

    request_begin(request, item.head);
    request->grpc = item.head && head_is_multiplexed(item.head) && head_is_grpc(item.head);
    if (event == STREAM_FAILED)
        return item.error;
    ASSERT(event == STREAM_HEAD && item.head);
    stream_consume(exchange_client(exchange), 0);
    exchange->awaits_continue = head_expects_continue(item.head);
    exchange->dispatch.awaits_tunnel = websocket_came_by_connect(item.head);
    forwarding_believe(request, exchange_listener(exchange)->trusted);
    return request_examine(request);
}

/* With nothing to take from the client, what matters is whether it is still there. */
static enum http_error watch_client(struct exchange *exchange)
{
    struct stream_item item = {0};

    if (stream_peek(exchange_client(exchange), &item) == STREAM_FAILED &&
        item.error == HTTP_ERROR_CLIENT_GONE)
        return item.error;
    exchange->hung_up = item.hung_up || item.error == HTTP_ERROR_REQUEST_CUT;
    return item.hung_up && exchange->dispatch.answer->queued ? HTTP_ERROR_CLIENT_HUNG_UP : HTTP_OK;
}

static enum http_error move_request(struct exchange *exchange)
{
    struct flow *upload = &exchange->dispatch.upload;
    enum http_error error = dispatch_send(&exchange->dispatch);

    /* A client that has been told no may stop sending, and still read why. */
    if (error == HTTP_ERROR_REQUEST_CUT && exchange->dispatch.request.status >= 300) {
        *upload = (struct flow){.state = FLOW_ABANDONED};
        error = HTTP_OK;
    }
    return error || (upload->state == FLOW_BODY && !upload->blocked) ? error : watch_client(exchange);
}

/* A tunnel or an event stream may last for days, which says nothing of how fast it was answered. */
static void begin_streaming(struct exchange *exchange, const struct head *head)
{
    exchange->streaming = true;
    if ((exchange->record = record_detach(&exchange->dispatch)))
        exchange->record->timed_until_us = clock_now_us();
    if (head->tunnel) {
        exchange->tunnel = true;
        exchange->dispatch.awaits_tunnel = false;
        exchange->dispatch.upload = (struct flow){.state = FLOW_BODY};
        exchange->hung_up = false;
        task_wake(&exchange->dispatch.task);
    }
}

/* Returns whether another head may follow at once. */
static bool send_response_head(struct exchange *exchange, struct head *head)
{
    struct request *request = &exchange->dispatch.request;
    bool final = !head_is_interim(head);
    bool redundant = head->status == 100 && exchange->continued;

    exchange->download.blocked = !redundant && !stream_send_head(exchange_client(exchange), head);
    if (exchange->download.blocked)
        return false;
    exchange->download.moved = true;
    exchange->awaits_continue &= head->status != 100 && !head->reads_on;
    if (request->trace.wanted && final)
        access_log_note_response(
            runtime_log_format(exchange_listener(exchange)->ref->runtime, exchange->dispatch.choice.route),
            request, head);
    stream_consume(exchange->dispatch.answer, 0);
    if (!final)
        return true;
    request->status = head->status;
    exchange->reads_on = head->reads_on;
    exchange->grpc_answer = request->grpc && head->body_length == BODY_UNKNOWN && head_is_grpc(head);
    flow_begin_body(&exchange->download, head);
    if (head->tunnel || head_is_event_stream(head))
        begin_streaming(exchange, head);
    return false;
}

/* An Alt-Svc of the route or the backend stands: the port that clients see may be another than ours. */
static void announce_http3(struct head *head, uint16_t port)
{
    struct buffer value = {0};

    if (head_get_named(head, SLICE("Alt-Svc")).data)
        return;
    buffer_append(&value, SLICE("h3=\":"));
    buffer_append_number(&value, port);
    buffer_append(&value, SLICE("\"; ma=86400"));
    head_add(head, SLICE("Alt-Svc"), head_keep(head, &value));
}

static void complete_final_head(const struct exchange *exchange, struct head *head)
{
    struct route_stats *stats = exchange->dispatch.choice.route->stats;

    if (stats)
        route_stats_expect(stats);
    if (!head_has(head, FIELD_DATE))
        head_add_known(head, FIELD_DATE, date_now(DATE_HTTP));
    if (exchange_listener(exchange)->http3_port)
        announce_http3(head, exchange_listener(exchange)->http3_port);
}

/* To an extended CONNECT any 2xx means yes, so only a 101 with the right proof may become one. */
static enum http_error check_answer_to_connect(const struct request *request, struct head *head)
{
    if (head_is_interim(head) || head->status >= 300 ||
        (head->tunnel && websocket_is_accepted(request->head, head)))
        return HTTP_OK;
    if (head->failed)
        return HTTP_ERROR_OVERLOADED;
    request_log(request, LEVEL_WARN, "http_upgrade_failed: a WebSocket was answered with status %u and %s",
                head->status, head->tunnel ? "a wrong or missing Sec-WebSocket-Accept" : "no upgrade");
    return HTTP_ERROR_NO_WEBSOCKET;
}

static enum http_error move_response_heads(struct exchange *exchange)
{
    struct stream_item item;

    do {
        item = (struct stream_item){0};
        enum stream_event event = dispatch_peek(&exchange->dispatch, &item);
        exchange->download.moved |= item.progress;
        if (event != STREAM_HEAD)
            return event == STREAM_FAILED ? item.error : HTTP_OK;
        /* The new protocol starts where the request ends. */
        if (item.head->tunnel && exchange->dispatch.upload.state != FLOW_DONE)
            return HTTP_OK;
        enum http_error error = UNLIKELY(exchange->dispatch.awaits_tunnel)
                                    ? check_answer_to_connect(&exchange->dispatch.request, item.head)
                                    : HTTP_OK;
        if (error)
            return error;
        if (item.head->status >= 200)
            complete_final_head(exchange, item.head);
        if (item.head->failed)
            return HTTP_ERROR_OVERLOADED;
    } while (send_response_head(exchange, item.head));
    return HTTP_OK;
}

/* A backend that has said yes may still be reading. One that has said no is not sent the rest, unless it
 * wants it. */
static bool upload_goes_on(const struct exchange *exchange)
{
    struct stream_item item = {0};

    return exchange_is_owed_body(exchange) &&
           (exchange->dispatch.request.status < 300 || exchange->reads_on) &&
           stream_peek(exchange->dispatch.answer, &item) != STREAM_FAILED;
}

/* Many servers know nothing of Expect, and wait for the body while the client waits for them. */
static void invite_body(struct exchange *exchange)
{
    struct head *head = head_create_continue();

    exchange->continued = head && stream_send_head(exchange_client(exchange), head);
    exchange->awaits_continue = false;
    head_free(head);
}

static enum http_error move_response(struct exchange *exchange)
{
    struct dispatch *dispatch = &exchange->dispatch;
    struct flow *download = &exchange->download;
    enum http_error error = HTTP_OK;

    if (download->state == FLOW_HEAD)
        error = move_response_heads(exchange);
    if (UNLIKELY(exchange->expired) && exchange->wait == WAIT_CONTINUE && !error &&
        exchange_holds_body_back(exchange))
        invite_body(exchange);
    if (download->state == FLOW_BODY)
        error = flow_move_body(download, &dispatch->task, dispatch->answer, exchange_client(exchange), NULL,
                               &dispatch->request.bytes_out);
    return error;
}

/* A reset would tell the client only that something went wrong. */
static void end_grpc_response(struct exchange *exchange, enum http_error why)
{
    struct head *trailers = head_create(2, NUMBER_DIGITS);

    if (!trailers)
        return;
    grpc_add_status(trailers, why);
    stream_send_end(exchange_client(exchange), trailers);
    head_free(trailers);
}

/* A client's leaving is how a tunnel or an event stream usually ends. */
static void end_span(struct exchange *exchange, enum http_error why)
{
    struct request *request = &exchange->dispatch.request;

    request->tracing->methods->end(request, exchange->download.state != FLOW_HEAD,
                                   exchange->streaming && why == HTTP_ERROR_CLIENT_GONE ? HTTP_OK : why);
}

static void finish(struct exchange *exchange, enum http_error why)
{
    struct dispatch *dispatch = &exchange->dispatch;
    const struct config_ref *current = exchange_listener(exchange)->ref;

    if (!dispatch->request.status)
        dispatch->request.status = http_error_info(why)->status;
    if (why && exchange->grpc_answer && exchange->download.state == FLOW_BODY &&
        !http_error_is_departure(why))
        end_grpc_response(exchange, why);
    dispatch_drop_answer(dispatch, why);
    if (current)
        record_finish(exchange->record, dispatch, current->runtime);
    if (tracing_is_sampled(&dispatch->request))
        end_span(exchange, why);
    stream_release(exchange_client(exchange), why);
    dispatch_end(dispatch);
    timer_stop(&exchange->timer);
    memory_give(exchange, sizeof *exchange);
}

/* False if it is too late, or nobody is left to read it. */
static bool answer_with_error(struct exchange *exchange, enum http_error error)
{
    struct request *request = &exchange->dispatch.request;

    if (request->error || exchange->download.state == FLOW_DONE)
        return false;
    request->error = error;
    return exchange->download.state == FLOW_HEAD && !http_error_is_departure(error) &&
           dispatch_answer_error(&exchange->dispatch, error);
}

static bool is_over_budget(const struct exchange *exchange, int64_t grown_bytes)
{
    return !exchange->dispatch.request.error && !budget_allows_growth(grown_bytes) &&
           exchange_listener(exchange)->ref;
}

static void carry_on(struct exchange *exchange, enum http_error error)
{
    int64_t bytes_before = budget_own_bytes();

    while (!error || answer_with_error(exchange, error)) {
        if ((error = move_request(exchange)) || (error = move_response(exchange)))
            continue;
        if (exchange->download.state == FLOW_DONE && !upload_goes_on(exchange))
            break;
        if (is_over_budget(exchange, budget_own_bytes() - bytes_before)) {
            error = HTTP_ERROR_OVER_BUDGET;
        } else if (!(error = timing_check(exchange))) {
            migration_review(exchange);
            return;
        }
    }
    finish(exchange, error);
}

static struct exchange *exchange_of(struct task *task)
{
    return CONTAINER_OF(task, struct exchange, dispatch.task);
}

static void resume(struct task *task)
{
    carry_on(exchange_of(task), HTTP_OK);
}

static void begin(struct task *task)
{
    struct exchange *exchange = exchange_of(task);
    struct dispatch *dispatch = &exchange->dispatch;
    const struct http_listener *http = exchange_listener(exchange);
    const struct tracer *tracer = http->ref ? http->ref->runtime->tracer : NULL;
    enum http_error error = read_request(exchange);

    task->run = resume;
    dispatch->request.trace.wanted = http->ref && http->ref->runtime->access_log->traces;
    dispatch_begin(dispatch, http->ref, http->routing);
    if (!error)
        error = dispatch_route(dispatch);
    if (tracer && dispatch->request.received)
        tracer->begin(tracer, &dispatch->request);
    carry_on(exchange, error);
}

struct task *exchange_serve(struct client *client, struct stream *stream)
{
    struct exchange *exchange = memory_take(sizeof *exchange);

    if (!exchange)
        return NULL;
    *exchange = (struct exchange){
        .dispatch = {.task.run = begin,
                     .request = {.client = client, .ip = *client_ip(client), .secure = client->secure},
                     .source = stream},
        .timer.expire = timing_expire,
        .download.moved = true, /* so that the timer starts, whoever is waited for */
    };
    task_wake(&exchange->dispatch.task);
    return &exchange->dispatch.task;
}
