/*
 * REQUEST     Each filter in turn sees the request. It may wait, refuse or answer.
 * FORWARDING  The request goes to the answer. The handler opens when the head reaches it, past any wrappers.
 * RESPONSE    The final head has come, and each filter in turn sees it.
 * ANSWERED    The owner sees it.
 *
 * An error, or a filter's replacement, puts another answer in place and goes back to FORWARDING. Dispatching
 * again goes back to routing and REQUEST.
 */
#include "dispatch/dispatch.h"

#include "dispatch/fixed.h"
#include "dispatch/internal_redirect.h"
#include "request/attribute.h"

static struct filter_context context_of(struct dispatch *dispatch)
{
    return (struct filter_context){
        .request = &dispatch->request,
        .owner = &dispatch->task,
        .ref = dispatch->ref,
        .pending = dispatch->pending,
        .answer = dispatch->answer,
        .request_sent = dispatch->upload.state == FLOW_DONE,
    };
}

static void keep_pending(struct dispatch *dispatch, const struct filter_context *context, enum action action)
{
    dispatch->pending = action == ACTION_WAIT ? context->pending : NULL;
}

static struct dispatch *dispatch_of(struct stream *unopened)
{
    return CONTAINER_OF(unopened, struct dispatch, unopened);
}

/* Until the handler opens, only wrappers lie between the answer and its place. */
static struct stream **handler_place(struct dispatch *dispatch)
{
    struct stream **place = &dispatch->answer;

    while (*place != &dispatch->unopened)
        place = &wrapper_of(*place)->inner;
    return place;
}

static bool open_handler(struct stream *unopened, struct head *head)
{
    struct dispatch *dispatch = dispatch_of(unopened);
    const struct handler *handler = dispatch->choice.handler;
    struct filter_context context = context_of(dispatch);

    if (dispatch->handler_error)
        return false;

    struct decision decision = head->failed && !dispatch->pending ? decide_fail(HTTP_ERROR_OVERLOADED)
                                                                  : handler->open(handler, &context);
    keep_pending(dispatch, &context, decision.action);
    if (decision.action != ACTION_ANSWER) {
        ASSERT(decision.action == ACTION_WAIT || decision.action == ACTION_FAIL);
        dispatch->handler_error = (uint8_t)decision.error;
        return false;
    }
    *handler_place(dispatch) = decision.answer;
    return stream_send_head(decision.answer, head);
}

static enum stream_event peek_unopened(struct stream *unopened, struct stream_item *item)
{
    enum http_error error = dispatch_of(unopened)->handler_error;

    return error ? stream_failure(item, error) : STREAM_WAIT;
}

static void release_nothing(struct stream *stream, enum http_error why)
{
    (void)stream, (void)why;
}

static bool migrate_unopened(struct stream *unopened, const struct upstream *upstream)
{
    (void)upstream;
    return !dispatch_of(unopened)->pending;
}

static const struct stream_methods unopened_methods = {.peek = peek_unopened,
                                                       .send_head = open_handler,
                                                       .release = release_nothing,
                                                       .migrate = migrate_unopened};

static void start_chain(struct dispatch *dispatch, enum dispatch_state state)
{
    dispatch->state = (uint8_t)state;
    dispatch->filter = dispatch->choice.route->chain;
}

static void next_filter(struct dispatch *dispatch)
{
    dispatch->filter = dispatch->filter->next;
}

void dispatch_begin(struct dispatch *dispatch, struct config_ref *ref, const struct routing *routing)
{
    dispatch->ref = ref ? config_pin(ref) : NULL;
    dispatch->routing = routing;
    dispatch->choice.route = routing->default_route;
    dispatch->unopened = (struct stream){.methods = &unopened_methods, .owner = &dispatch->task};
    dispatch->answer = &dispatch->unopened;
}

enum http_error dispatch_route(struct dispatch *dispatch)
{
    enum http_error error =
        dispatch->routing->choose(dispatch->routing, &dispatch->request, &dispatch->choice);

    dispatch->request.route = dispatch->choice.route->name;
    dispatch->request.route_config = dispatch->choice.route->config;
    start_chain(dispatch, DISPATCH_REQUEST);
    return error;
}

static void cancel_pending(struct dispatch *dispatch)
{
    struct filter_context context = context_of(dispatch);

    if (dispatch->state == DISPATCH_FORWARDING)
        dispatch->choice.handler->cancel(dispatch->choice.handler, &context);
    else
        dispatch->filter->methods->cancel(dispatch->filter, &context);
    dispatch->pending = NULL;
}

void dispatch_drop_answer(struct dispatch *dispatch, enum http_error why)
{
    if (dispatch->pending)
        cancel_pending(dispatch);
    stream_release(dispatch->answer, why);
    dispatch->answer = &dispatch->unopened;
}

static void take_answer(struct dispatch *dispatch, struct stream *answer)
{
    dispatch->answer = answer;
    dispatch->state = DISPATCH_FORWARDING;
}

static void drop_body(struct head *head)
{
    head->body_length = BODY_NONE;
    head->upgrades = false;
    head_drop_all(head, FIELD_BIT(FIELD_CONTENT_LENGTH) | FIELD_BIT(FIELD_EXPECT) | FIELD_BIT(FIELD_TRAILER) |
                            FIELD_BIT(FIELD_UPGRADE));
}

/* The task is woken in place of going on here, so that a loop of filters holds up nobody else. */
static enum http_error dispatch_again(struct dispatch *dispatch, struct head *head)
{
    struct request *request = &dispatch->request;

    if (dispatch->restarts == DISPATCH_MOST_RESTARTS)
        return HTTP_ERROR_DISPATCH_LOOP;
    dispatch->restarts++;
    dispatch_drop_answer(dispatch, HTTP_OK);
    dispatch->bodiless |=
        dispatch->upload.state != FLOW_HEAD || head->body_length != request->received->body_length;
    if (dispatch->bodiless)
        drop_body(head);
    dispatch->upload = (struct flow){.moved = true};
    dispatch->choice = (struct route_choice){.route = dispatch->routing->default_route};
    dispatch->state = DISPATCH_REQUEST;
    dispatch->handler_error = 0;
    dispatch->loans_ended = false;
    attribute_carry_over(request);
    task_wake(&dispatch->task);

    enum http_error error = request_restart(request, head);
    return error ? error : dispatch_route(dispatch);
}

static void insert_wrapper(struct dispatch *dispatch, struct stream **place, struct stream_wrapper *wrapper)
{
    wrapper->inner = *place;
    wrapper->stream.owner = &dispatch->task;
    stream_mirror(&wrapper->stream, wrapper->inner);
    *place = &wrapper->stream;
}

static struct decision show_request(struct dispatch *dispatch)
{
    const struct filter *filter = dispatch->filter;

    if (!filter->methods->on_request)
        return decide_pass();
    if (!request_make_editable(&dispatch->request))
        return decide_fail(HTTP_ERROR_OVERLOADED);

    struct filter_context context = context_of(dispatch);
    struct decision decision = filter->methods->on_request(filter, &context);
    keep_pending(dispatch, &context, decision.action);
    return decision;
}

static enum http_error filter_request(struct dispatch *dispatch)
{
    for (; dispatch->filter; next_filter(dispatch)) {
        struct decision decision = show_request(dispatch);
        switch (decision.action) {
        case ACTION_PASS: break;
        case ACTION_WRAP: insert_wrapper(dispatch, handler_place(dispatch), decision.wrapper); break;
        case ACTION_WAIT: return HTTP_OK;
        case ACTION_FAIL: return decision.error;
        case ACTION_AGAIN: return dispatch_again(dispatch, decision.head);
        case ACTION_ANSWER:
            dispatch_drop_answer(dispatch, HTTP_OK);
            take_answer(dispatch, decision.answer);
            return HTTP_OK;
        }
    }
    dispatch->state = DISPATCH_FORWARDING;
    return HTTP_OK;
}

enum http_error dispatch_send(struct dispatch *dispatch)
{
    struct request *request = &dispatch->request;
    struct flow *upload = &dispatch->upload;

    if (dispatch->state == DISPATCH_REQUEST) {
        enum http_error error = filter_request(dispatch);
        if (error || dispatch->state == DISPATCH_REQUEST)
            return error;
    }
    if (upload->state == FLOW_HEAD && !(upload->blocked = !stream_send_head(dispatch->answer, request->head)))
        flow_begin_body(upload, request->head);
    if (upload->state != FLOW_BODY)
        return HTTP_OK;
    if (!dispatch->bodiless && !dispatch->awaits_tunnel)
        return flow_move_body(upload, &dispatch->task, dispatch->source, dispatch->answer, request->head,
                              &request->bytes_in);
    flow_end_body(upload, dispatch->answer, NULL);
    return HTTP_OK;
}

/* An answer that comes late is not sent the request. */
static void replace_answer(struct dispatch *dispatch, struct stream *answer, enum http_error why)
{
    dispatch_drop_answer(dispatch, why);
    take_answer(dispatch, answer);
    dispatch->upload = (struct flow){.state = FLOW_ABANDONED};
}

static enum http_error replace_response(struct dispatch *dispatch, struct stream *answer)
{
    if (dispatch->restarts == DISPATCH_MOST_RESTARTS) {
        stream_release(answer, HTTP_ERROR_DISPATCH_LOOP);
        return HTTP_ERROR_DISPATCH_LOOP;
    }
    dispatch->restarts++;
    replace_answer(dispatch, answer, HTTP_OK);
    return HTTP_OK;
}

/* Returns the decision that ends the walk along the chain; a pass is its end. */
static struct decision show_response(struct dispatch *dispatch, struct head *response)
{
    struct request *request = &dispatch->request;

    if (dispatch->state == DISPATCH_FORWARDING) {
        /* A filter that has answered is still the one whose turn it is. */
        struct decision decision = UNLIKELY(request->restarted)
                                       ? internal_redirect_restore(request, response, dispatch->filter)
                                       : decide_pass();
        start_chain(dispatch, DISPATCH_RESPONSE);
        if (decision.action != ACTION_PASS)
            return decision;
    }
    for (const struct filter *filter; (filter = dispatch->filter); next_filter(dispatch)) {
        if (!filter->methods->on_response)
            continue;
        struct filter_context context = context_of(dispatch);
        struct decision decision = filter->methods->on_response(filter, &context, response);
        keep_pending(dispatch, &context, decision.action);
        if (decision.action != ACTION_PASS)
            return decision;
    }
    if (UNLIKELY(request->restarted))
        internal_redirect_finish(request, response);
    return decide_pass();
}

enum stream_event dispatch_peek(struct dispatch *dispatch, struct stream_item *item)
{
    enum http_error error = HTTP_OK;

    while (!error && dispatch->state != DISPATCH_REQUEST) {
        enum stream_event event = stream_peek(dispatch->answer, item);
        if (event != STREAM_HEAD || head_is_interim(item->head) || dispatch->state == DISPATCH_ANSWERED)
            return event;

        struct decision decision = show_response(dispatch, item->head);
        switch (decision.action) {
        case ACTION_PASS: dispatch->state = DISPATCH_ANSWERED; return STREAM_HEAD;
        case ACTION_WAIT: return STREAM_WAIT;
        case ACTION_FAIL: error = decision.error; break;
        case ACTION_ANSWER: error = replace_response(dispatch, decision.answer); break;
        case ACTION_AGAIN: error = dispatch_again(dispatch, decision.head); break;
        case ACTION_WRAP:
            insert_wrapper(dispatch, &dispatch->answer, decision.wrapper);
            next_filter(dispatch);
            break;
        }
        *item = (struct stream_item){.progress = true};
    }
    return error ? stream_failure(item, error) : STREAM_WAIT;
}

static struct decision show_error(struct dispatch *dispatch, enum http_error error)
{
    for (start_chain(dispatch, DISPATCH_RESPONSE); dispatch->filter; next_filter(dispatch)) {
        const struct filter *filter = dispatch->filter;
        struct filter_context context = context_of(dispatch);
        struct decision decision =
            filter->methods->on_error ? filter->methods->on_error(filter, &context, error) : decide_pass();
        if (decision.action == ACTION_ANSWER ||
            (decision.action == ACTION_AGAIN && dispatch->restarts < DISPATCH_MOST_RESTARTS))
            return decision;
    }
    return decide_answer(fixed_error(error));
}

bool dispatch_answer_error(struct dispatch *dispatch, enum http_error error)
{
    while (error) {
        dispatch->request.error = error;
        dispatch_drop_answer(dispatch, error);

        struct decision decision =
            dispatch->request.grpc ? decide_answer(fixed_grpc_error(error)) : show_error(dispatch, error);
        if (decision.action == ACTION_FAIL)
            return false;
        if (decision.action == ACTION_ANSWER)
            replace_answer(dispatch, decision.answer, error);
        error = decision.action == ACTION_AGAIN ? dispatch_again(dispatch, decision.head) : HTTP_OK;
    }
    return true;
}

bool dispatch_end_loans(struct dispatch *dispatch)
{
    struct request *request = &dispatch->request;

    if (dispatch->loans_ended)
        return true;
    for (const struct filter *filter = dispatch->choice.route->chain; filter; filter = filter->next)
        if (filter->methods->detach_config)
            filter->methods->detach_config(filter, request);
    return dispatch->loans_ended = request_copy_parameter_names(request) && !request->head->failed;
}

/* Every filter has passed the request on, and none has seen a response. */
static bool awaits_own_handler(const struct dispatch *dispatch)
{
    return dispatch->state == DISPATCH_FORWARDING && !dispatch->filter && !dispatch->request.error &&
           dispatch->choice.handler == dispatch->choice.route->handler;
}

void dispatch_migrate(struct dispatch *dispatch, const struct migration *to)
{
    struct request *request = &dispatch->request;

    if (!awaits_own_handler(dispatch) || !dispatch_end_loans(dispatch) ||
        !stream_migrate(dispatch->answer, to->upstream))
        return;
    config_unpin(dispatch->ref);
    dispatch->ref = config_pin(to->ref);
    dispatch->routing = to->routing;
    dispatch->choice = (struct route_choice){to->route, to->route->handler};
    request->route = to->route->name;
    request->route_config = to->route->config;
    request->route_index = (uint32_t)to->route->config->section.index;
}

void dispatch_detach_config(struct dispatch *dispatch)
{
    if (dispatch->ref)
        config_unpin(dispatch->ref);
    dispatch->ref = NULL;
    dispatch->routing = NULL;
    dispatch->choice = (struct route_choice){0};
    dispatch->request.route = NULL;
    dispatch->request.route_config = NULL;
}

void dispatch_end(struct dispatch *dispatch)
{
    task_cancel(&dispatch->task);
    if (dispatch->ref)
        config_unpin(dispatch->ref);
}
