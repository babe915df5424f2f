#include "client/client.h"
#include "dispatch/fixed.h"
#include "dispatch/fixture.h"

#define GET(path) "GET " path " HTTP/1.1\r\nHost: a\r\n\r\n"
#define POST(path) "POST " path " HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nabc"

static struct decision again_at(const struct filter_context *context, const char *target)
{
    struct head *head = head_derive(context->request->received);

    head->target = slice_from(target);
    return decide_again(head);
}

static struct decision mark_request(const struct filter *filter, struct filter_context *context)
{
    (void)filter;
    head_add(context->request->head, SLICE("X-Edited"), slice_from(context->request->route));
    return decide_pass();
}

static struct decision mark_response(const struct filter *filter, struct filter_context *context,
                                     struct head *response)
{
    (void)filter;
    head_add(response, SLICE("X-Marked"), slice_from(context->request->route));
    return decide_pass();
}

#define MARK                                                     \
    {                                                            \
        .on_request = mark_request, .on_response = mark_response \
    }

static struct decision send_to_new(const struct filter *filter, struct filter_context *context)
{
    (void)filter;
    return again_at(context, "/new/x/../page?q");
}

static struct decision follow_to_new(const struct filter *filter, struct filter_context *context,
                                     struct head *response)
{
    (void)response;
    return send_to_new(filter, context);
}

static struct decision fall_back_to_new(const struct filter *filter, struct filter_context *context,
                                        enum http_error error)
{
    (void)error;
    return send_to_new(filter, context);
}

static struct decision deny(const struct filter *filter, struct filter_context *context)
{
    (void)filter, (void)context;
    return decide_fail(HTTP_ERROR_ADDRESS_DENIED);
}

static struct decision never_open(const struct handler *handler, struct filter_context *context)
{
    (void)handler, (void)context;
    ck_abort_msg("the handler was opened");
}

static const struct handler closed_handler = {.open = never_open};
static const struct filter_methods marking[] = {MARK};

TEST(a_filter_has_the_request_dispatched_again_with_its_body_and_without_earlier_edits)
{
    static const struct filter_methods chain[] = {MARK, {.on_request = send_to_new}};

    fixture_route("/old", &closed_handler, chain, COUNT_OF(chain));
    fixture_route("/new", &echo_handler, marking, 1);
    for (int round = 0; round < 2; round++) {
        const char *response = fixture_ask(POST("/old"));
        ASSERT_HAS(response, "POST /new/page?q\nHost: a\nContent-Length: 3\nX-Edited: /new\nlength 3");
        ASSERT_HAS(response, "X-Marked: /new");
        ASSERT_LACKS(response, "/old");
    }
}

TEST(after_a_response_it_is_dispatched_again_without_its_body)
{
    static const struct filter_methods chain[] = {{.on_response = follow_to_new}};

    fixture_route("/old", &echo_handler, chain, 1);
    fixture_route("/new", &echo_handler, NULL, 0);
    ASSERT_HAS(fixture_ask(POST("/old")), "POST /new/page?q\nHost: a\nlength -1");
    ASSERT_HAS(fixture_ask(GET("/old")), "GET /new/page?q\n");
}

TEST(an_error_can_lead_to_another_route)
{
    static const struct filter_methods chain[] = {{.on_request = deny, .on_error = fall_back_to_new}};

    fixture_route("/old", &closed_handler, chain, 1);
    fixture_route("/new", &echo_handler, NULL, 0);
    ASSERT_HAS(fixture_ask(GET("/old")), "HTTP/1.1 200 ");
}

TEST(the_second_route_has_its_own_guards)
{
    static const struct filter_methods old[] = {{.on_request = send_to_new}}, new[] = {{.on_request = deny}};

    fixture_route("/old", &closed_handler, old, 1);
    fixture_route("/new", &closed_handler, new, 1);
    ASSERT_HAS(fixture_ask(GET("/old")), "HTTP/1.1 403 ");
}

TEST(there_may_be_no_second_route)
{
    static const struct filter_methods chain[] = {{.on_response = follow_to_new}};

    fixture_route("/old", &echo_handler, chain, 1);
    ASSERT_HAS(fixture_ask(GET("/old")), "HTTP/1.1 404 ");
}

static struct decision replace(const struct filter *filter, struct filter_context *context,
                               struct head *response)
{
    (void)filter, (void)context;
    return response->status == 200 ? decide_answer(fixed_answer(fixed_head(410, 0), SLICE("instead")))
                                   : decide_pass();
}

static struct decision replace_with_the_same(const struct filter *filter, struct filter_context *context,
                                             struct head *response)
{
    (void)filter, (void)context;
    return response->status == 200 ? decide_answer(fixed_answer(fixed_head(200, 0), SLICE("")))
                                   : decide_pass();
}

static const struct filter_methods loops[] = {
    {.on_request = send_to_new},
    {.on_request = deny, .on_error = fall_back_to_new},
    {.on_response = replace_with_the_same},
};

TEST_EACH(a_loop_ends_in_an_error, i, COUNT_OF(loops))
{
    fixture_route("/new", &echo_handler, &loops[i], 1);
    ASSERT_HAS(fixture_ask(GET("/new")), loops[i].on_error ? "HTTP/1.1 403 " : "error=proxy_loop_detected");
}

TEST(a_replacement_goes_through_every_filter)
{
    static const struct filter_methods chain[] = {MARK, {.on_response = replace}};

    fixture_route("/", &echo_handler, chain, COUNT_OF(chain));

    const char *response = fixture_ask(GET("/"));
    ASSERT_HAS(response, "HTTP/1.1 410 Gone\r\nX-Marked: /\r\n");
    ASSERT_HAS(response, "\r\n\r\ninstead");
}

TEST(so_does_a_refusal_and_the_handler_never_opens)
{
    static const struct filter_methods chain[] = {MARK, {.on_request = deny}, MARK};

    fixture_route("/", &closed_handler, chain, COUNT_OF(chain));

    const char *response = fixture_ask(GET("/"));
    ASSERT_HAS(response, "HTTP/1.1 403 ");
    ASSERT_HAS(response, "X-Marked: /\r\nX-Marked: /\r\n");
}

static struct task *waiting_owner;
static bool may_go_on;
static int cancels;

static struct decision wait_on_request(const struct filter *filter, struct filter_context *context)
{
    (void)filter;
    context->pending = waiting_owner = context->owner;
    return may_go_on ? decide_pass() : decide_wait();
}

static struct decision wait_on_response(const struct filter *filter, struct filter_context *context,
                                        struct head *response)
{
    (void)response;
    return wait_on_request(filter, context);
}

static void count_cancel(const struct filter *filter, struct filter_context *context)
{
    (void)filter;
    ck_assert_ptr_eq(context->pending, waiting_owner);
    cancels++;
}

static const struct filter_methods waits[][2] = {
    {MARK, {.on_request = wait_on_request, .cancel = count_cancel}},
    {MARK, {.on_response = wait_on_response, .cancel = count_cancel}},
};

TEST_EACH(a_filter_that_waits_does_not_make_earlier_ones_run_twice, i, COUNT_OF(waits))
{
    fixture_route("/", &echo_handler, waits[i], 2);
    ck_assert_str_eq(fixture_ask(GET("/")), "");
    may_go_on = true;
    task_wake(waiting_owner);

    const char *response = fixture_ask("");
    ASSERT_HAS(response, "200 OK\r\nX-Marked: /\r\nDate");
    ASSERT_HAS(response, "Host: a\nX-Edited: /\nlength");
    ck_assert_int_eq(cancels, 0);
}

TEST_EACH(it_is_cancelled_once_when_the_client_is_gone, i, COUNT_OF(waits))
{
    fixture_route("/", &echo_handler, waits[i], 2);
    fixture_ask(GET("/"));
    clients_abort();
    fixture_hang_up();
    ck_assert_int_eq(cancels, 1);
}
