#include "dispatch/fixture.h"

#include <sys/socket.h>
#include <unistd.h>

#include "client/socket_client.h"
#include "dispatch/fixed.h"
#include "http/sample.h"
#include "http1/serve.h"
#include "loop/loop.h"
#include "proxy/exchange.h"

enum { MOST_ROUTES = 4, MOST_FILTERS = 4, TURNS = 40 };

struct route_settings fixture_settings = {.timeouts = {60000, 60000, UNLIMITED, 60000}};
static const struct route default_route = {.settings = &fixture_settings};

static struct {
    struct route route;
    struct filter filters[MOST_FILTERS];
} routes[MOST_ROUTES];

static size_t route_count, turns_left;
static int client_fd = -1;
static bool has_left;
static bool (*condition)(void);

static struct decision open_echo(const struct handler *handler, struct filter_context *context)
{
    const struct head *head = context->request->head;
    struct buffer text = {0};

    (void)handler;
    buffer_printf(&text, "%.*s %.*s\n%s\nlength %lld", SLICE_ARGUMENTS(head->method),
                  SLICE_ARGUMENTS(head->target), sample_fields(head), (long long)head->body_length);

    struct stream *answer = fixed_answer(fixed_head(200, 0), buffer_slice(&text));
    buffer_clear(&text);
    return decide_answer(answer);
}

const struct handler echo_handler = {.open = open_echo};

void fixture_route_behind(const char *prefix, const struct handler *handler, const struct filter *chain)
{
    routes[route_count++].route =
        (struct route){.name = prefix, .settings = &fixture_settings, .handler = handler, .chain = chain};
}

void fixture_route(const char *prefix, const struct handler *handler, const struct filter_methods *methods,
                   size_t count)
{
    struct filter *filters = routes[route_count].filters;

    for (size_t i = 0; i < count; i++)
        filters[i] = (struct filter){&methods[i], i + 1 < count ? &filters[i + 1] : NULL};
    fixture_route_behind(prefix, handler, count ? filters : NULL);
}

static enum http_error choose(const struct routing *routing, struct request *request,
                              struct route_choice *choice)
{
    (void)routing;
    for (size_t i = 0; i < route_count; i++) {
        if (slice_starts_with(request->path, slice_from(routes[i].route.name))) {
            *choice = (struct route_choice){&routes[i].route, routes[i].route.handler};
            return HTTP_OK;
        }
    }
    return HTTP_ERROR_NO_ROUTE;
}

static void on_left(struct listener *listener)
{
    (void)listener;
    has_left = true;
}

static void check_condition(struct task *task)
{
    if (condition())
        task_yield(task);
    else
        loop_stop();
}

void fixture_run_while(bool (*goes_on)(void))
{
    static struct task checker = {.run = check_condition};

    if (!loop_current())
        loop_enter(loop_create());
    condition = goes_on;
    task_wake(&checker);
    loop_run();
}

static bool count_turn(void)
{
    return --turns_left;
}

void fixture_run_loop(void)
{
    turns_left = TURNS;
    fixture_run_while(count_turn);
}

int fixture_connect(void)
{
    static const struct routing routing = {choose, &default_route};
    static struct http_listener http = {
        .listener = {.limits = {60000, 60000, 60000, 60000, UNLIMITED, 65536, UNLIMITED},
                     .methods = &socket_client_methods,
                     .serve = exchange_serve,
                     .left = on_left},
        .routing = &routing};
    int fds[2];

    if (!loop_current())
        fixture_run_loop();
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    ck_assert(socket_client_adopt(&http.listener, fds[0], ip_loopback, http1_serve));
    return fds[1];
}

const char *fixture_ask(const char *request)
{
    static char response[4096];

    if (client_fd < 0)
        client_fd = fixture_connect();
    ck_assert_int_eq(write(client_fd, request, strlen(request)), (ssize_t)strlen(request));
    fixture_run_loop();

    ssize_t count = read(client_fd, response, sizeof response - 1);
    response[GREATER(count, 0)] = '\0';
    return response;
}

void fixture_hang_up(void)
{
    close(client_fd);
    fixture_run_loop();
    ck_assert(has_left);
}
