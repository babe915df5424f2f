#include "proxy/exchange.h"

#include "base/budget.h"
#include "base/memory.h"
#include "dispatch/fixed.h"
#include "handler/last_hop.h"
#include "http/date.h"
#include "http/grpc.h"
#include "proxy/forwarding.h"
#include "proxy/timing.h"

static enum http_error read_request(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct stream_item item = {0};
    enum stream_event event = stream_peek(exchange->client, &item);

    request_begin(request, item.head);
    exchange->grpc = item.head && item.head->version == HTTP_2 && head_is_grpc(item.head);
    if (event == STREAM_FAILED)
        return item.error;
    ASSERT(event == STREAM_HEAD && item.head);
    stream_consume(exchange->client, 0);
    exchange->awaits_continue = head_has(item.head, FIELD_EXPECT) && head_has_body(item.head);
    forwarding_believe(request, exchange->http->trusted);
    return request_examine(request);
}

static enum http_error open_route(struct exchange *exchange)
{
    const struct runtime_config *runtime = exchange->record.ref->runtime;
    struct request *request = &exchange->request;
    enum http_error error;

    if (!router_match(runtime->router, exchange->http->config, request, &error))
        return error;

    const struct route *route = &runtime->routes[request->route_index];
    record_route(&exchange->record, request, route);
    exchange->response_timeout_ms = route->settings->response_timeout_ms;
    exchange->stream_timeout_ms = route->settings->stream_timeout_ms;
    exchange->deadline_ms = route->settings->deadline_ms;
    exchange->hung_up_timeout_ms = route->settings->hung_up_timeout_ms;
    forwarding_fields_set(request);
    exchange->answer =
        chain_open(route->chain, last_hop_is_reached(request->head) ? &last_hop_handler : route->handler,
                   request, &exchange->task, &error);
    return error;
}

static enum http_error find_answer(struct exchange *exchange)
{
    const struct runtime_config *runtime = exchange->record.ref->runtime;
    const struct builtin *builtin =
        builtins_match(runtime->builtins[exchange->http->config->section.index], &exchange->request);

    if (budget_is(BUDGET_SPENT))
        return HTTP_ERROR_OVER_BUDGET;
    if (!builtin)
        return open_route(exchange);
    exchange->response_timeout_ms = exchange->hung_up_timeout_ms = BUILTIN_TIMEOUT_MS;
    exchange->answer = builtin->handler.open(&builtin->handler, &exchange->request, &exchange->task);
    return exchange->answer ? HTTP_OK : HTTP_ERROR_OVERLOADED;
}

static void move_request_head(struct exchange *exchange)
{
    exchange->upload.blocked = !stream_send_head(exchange->answer, exchange->request.head);
    if (!exchange->upload.blocked)
        flow_begin_body(&exchange->upload, exchange->request.head);
}

/* With nothing to take from the client, what matters is whether it is still there. */
static enum http_error watch_client(struct exchange *exchange)
{
    struct stream_item item = {0};

    if (stream_peek(exchange->client, &item) == STREAM_FAILED && item.error == HTTP_ERROR_CLIENT_GONE)
        return item.error;
    exchange->hung_up = item.hung_up || item.error == HTTP_ERROR_REQUEST_CUT;
    return item.hung_up && exchange->answer->queued ? HTTP_ERROR_CLIENT_HUNG_UP : HTTP_OK;
}

static enum http_error move_request(struct exchange *exchange)
{
    struct flow *upload = &exchange->upload;
    enum http_error error = HTTP_OK;

    if (upload->state == FLOW_HEAD)
        move_request_head(exchange);
    if (upload->state == FLOW_BODY)
        error = flow_move_body(upload, exchange->client, exchange->answer, &exchange->request.bytes_in);
    /* A client that has been told no may stop sending, and still read why. */
    if (error == HTTP_ERROR_REQUEST_CUT && exchange->request.status >= 300) {
        *upload = (struct flow){.state = FLOW_ABANDONED};
        error = HTTP_OK;
    }
    return error || (upload->state == FLOW_BODY && !upload->blocked) ? error : watch_client(exchange);
}

/* A tunnel or an event stream may last for days, and would keep its config all that time. */
static void begin_streaming(struct exchange *exchange, const struct head *head)
{
    exchange->streaming = true;
    record_let_go(&exchange->record, &exchange->request);
    if (head->tunnel) {
        exchange->tunnel = true;
        exchange->upload = (struct flow){.state = FLOW_BODY};
        exchange->hung_up = false;
        task_wake(&exchange->task);
    }
}

static bool send_response_head(struct exchange *exchange, struct head *head)
{
    bool final = !head_is_interim(head);

    exchange->download.blocked = !stream_send_head(exchange->client, head);
    if (exchange->download.blocked)
        return false;
    exchange->download.moved = true;
    exchange->awaits_continue &= head->status != 100;
    stream_consume(exchange->answer, 0);
    if (!final)
        return true;
    exchange->request.status = head->status;
    exchange->grpc_answer = exchange->grpc && head->body_length == BODY_UNKNOWN && head_is_grpc(head);
    flow_begin_body(&exchange->download, head);
    if (head->tunnel || head_is_event_stream(head))
        begin_streaming(exchange, head);
    return false;
}

static void add_allow(const struct exchange *exchange, struct head *head)
{
    struct buffer methods = {0};

    router_list_methods(exchange->record.ref->runtime->router, exchange->http->config, &exchange->request,
                        &methods);
    head_add(head, SLICE("Allow"), head_keep(head, &methods));
}

static void amend_final_head(struct exchange *exchange, struct head *head)
{
    exchange->amended = true;
    route_stats_expect(exchange->record.stats);
    if (exchange->record.route)
        chain_amend(exchange->record.route->chain, &exchange->request, head);
    else if (exchange->request.error == HTTP_ERROR_METHOD)
        add_allow(exchange, head);
    if (head->status >= 200 && !head_has(head, FIELD_DATE))
        head_add_known(head, FIELD_DATE, date_now(DATE_HTTP));
}

static enum http_error move_response_heads(struct exchange *exchange)
{
    struct stream_item item;

    do {
        item = (struct stream_item){0};
        enum stream_event event = stream_peek(exchange->answer, &item);
        exchange->download.moved |= item.progress;
        if (event != STREAM_HEAD)
            return event == STREAM_FAILED ? item.error : HTTP_OK;
        /* The new protocol starts where the request ends. */
        if (item.head->tunnel && exchange->upload.state != FLOW_DONE)
            return HTTP_OK;
        if (!head_is_interim(item.head) && !exchange->amended)
            amend_final_head(exchange, item.head);
        if (item.head->failed)
            return HTTP_ERROR_OVERLOADED;
    } while (send_response_head(exchange, item.head));
    return HTTP_OK;
}

/* A backend that has said yes may still be reading. One that has said no is not sent the rest. */
static bool upload_goes_on(const struct exchange *exchange)
{
    struct stream_item item = {0};

    return exchange_is_owed_body(exchange) && exchange->request.status < 300 &&
           stream_peek(exchange->answer, &item) != STREAM_FAILED;
}

static enum http_error move_response(struct exchange *exchange)
{
    struct flow *download = &exchange->download;
    enum http_error error = HTTP_OK;

    if (download->state == FLOW_HEAD)
        error = move_response_heads(exchange);
    if (download->state == FLOW_BODY)
        error = flow_move_body(download, exchange->answer, exchange->client, &exchange->request.bytes_out);
    return error;
}

/* A reset would tell the client only that something went wrong. */
static void end_grpc_response(struct exchange *exchange, enum http_error why)
{
    struct head *trailers = head_create(2, NUMBER_DIGITS);

    if (!trailers)
        return;
    grpc_add_status(trailers, why);
    stream_send_end(exchange->client, trailers);
    head_free(trailers);
}

static void finish(struct exchange *exchange, enum http_error why)
{
    struct request *request = &exchange->request;

    if (!request->status)
        request->status = http_error_info(why)->status;
    if (why && exchange->grpc_answer && exchange->download.state == FLOW_BODY &&
        !http_error_is_departure(why))
        end_grpc_response(exchange, why);
    if (exchange->answer)
        stream_release(exchange->answer, why);
    record_finish(&exchange->record, request, exchange->http->ref->runtime->access_log);
    stream_release(exchange->client, why);
    task_cancel(&exchange->task);
    timer_stop(&exchange->timer);
    memory_give(exchange, sizeof *exchange);
}

/* Puts an error response in the answer's place. False if it is too late, or nobody is left to read it. */
static bool answer_with_error(struct exchange *exchange, enum http_error error)
{
    const struct record *record = &exchange->record;
    bool first = !exchange->request.error;

    if (first && exchange->download.state != FLOW_DONE)
        exchange->request.error = error;
    if (!first || exchange->download.state != FLOW_HEAD || http_error_is_departure(error))
        return false;
    if (exchange->answer)
        stream_release(exchange->answer, error);
    exchange->answer = exchange->grpc ? fixed_grpc_error(error)
                                      : chain_present(record->route ? record->route->chain
                                                                    : record->ref->runtime->unrouted_pages,
                                                      error);
    exchange->amended = false;
    exchange->upload = (struct flow){.state = FLOW_ABANDONED};
    return exchange->answer != NULL;
}

static void carry_on(struct exchange *exchange, enum http_error error)
{
    int64_t bytes_before = budget_own_bytes();

    while (!error || answer_with_error(exchange, error)) {
        if ((error = move_request(exchange)) || (error = move_response(exchange)))
            continue;
        if (exchange->download.state == FLOW_DONE && !upload_goes_on(exchange))
            break;
        if (!exchange->request.error && !budget_allows_growth(budget_own_bytes() - bytes_before))
            error = HTTP_ERROR_OVER_BUDGET;
        else if (!(error = timing_check(exchange)))
            return;
    }
    finish(exchange, error);
}

static void resume(struct task *task)
{
    carry_on(CONTAINER_OF(task, struct exchange, task), HTTP_OK);
}

static void begin(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    enum http_error error = read_request(exchange);

    task->run = resume;
    record_begin(&exchange->record, &exchange->request, exchange->http->ref);
    carry_on(exchange, error ? error : find_answer(exchange));
}

struct task *exchange_serve(struct client *client, struct stream *stream)
{
    struct exchange *exchange = memory_take(sizeof *exchange);

    if (!exchange)
        return NULL;
    *exchange = (struct exchange){
        .task.run = begin,
        .timer.expire = timing_expire,
        .request = {.client = client, .ip = *client_ip(client), .secure = client->secure},
        .http = CONTAINER_OF(client->listener, struct http_listener, listener),
        .client = stream,
        .deadline_ms = UNLIMITED,
        .download.moved = true, /* so that the timer starts, whoever is waited for */
    };
    task_wake(&exchange->task);
    return &exchange->task;
}
