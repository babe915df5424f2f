#include "config/fixture.h"
#include "http/sample.h"
#include "route/router.h"

#define ROUTE(name, keys) "[route " name "]\nrespond = 200\n" keys "\n"

static struct report report;

static const char routes[] = WEB "[listener inner]\nbind = :8081\n"
                                 "[route api]\nrespond = 200\npath = /api\n"
                                 "[route v1]\nrespond = 200\npath = /api/v1\n"
                                 "[route private]\nrespond = 200\npath = /api\nlistener = inner\n"
                                 "[route exact]\nrespond = 200\nhost = A.x.test\npath = /only\n"
                                 "[route wide]\nrespond = 200\nhost = *.test\n"
                                 "[route narrow]\nrespond = 200\nhost = *.x.test\n";

static const struct {
    size_t listener;
    const char *host, *target, *route;
} cases[] = {
    {0, "Host: h", "/api", "api"},
    {0, "Host: h", "/apis", NULL},
    {0, "Host: h", "//%61pi//v1/x", "v1"},
    {0, "Host: h", "/api%2fv1", NULL},
    {0, "Host: h", "/api/v1/..", "api"},
    {1, "Host: h", "/api", "private"},
    {1, "Host: h", "/api/v1", "v1"},
    {0, "Host: a.X.test.:80", "/only", "exact"},
    {0, "Host: a.x.test", "/api", "narrow"},
    {0, "Host: x.test", "/", "wide"},
    {0, "Host: test", "/", NULL},
};

TEST_EACH(the_most_specific_route_wins, i, COUNT_OF(cases))
{
    const struct config *config = fixture_load_good(routes);
    const struct router *router = router_compile(fixture_arena(), config, &report);
    struct request request = sample_request(cases[i].target, cases[i].host);
    enum http_error error;
    const struct route_config *route =
        router_match(router, config->listeners[cases[i].listener], &request, &error);

    ck_assert_uint_eq(report.errors, 0);
    ck_assert_pstr_eq(route ? route->section.name : NULL, cases[i].route);
}

/* The first route takes the request from the second, which would take it otherwise. */
static const struct {
    const char *winner, *loser, *target, *field;
} duels[] = {
    {"priority = 1", "host = h\npath_exact = /a", "/a", ""},
    {"path = /", "priority = -1\nhost = h", "/a", ""},
    {"host = h", "path_exact = /a", "/a", ""},
    {"path_exact = /{x}", "path_regex = ^/a$", "/a", ""},
    {"path_regex = a", "path = /a", "/a", ""},
    {"path = /{x}/b", "path = /a", "/a/b", ""},
    {"path = /a/{x}", "path = /{x}/b", "/a/b", ""},
    {"path = /{x:[0-9]+}", "path = /{x}\nmethod = GET", "/12", ""},
    {"path_exact = /a", "path_exact = /a/{rest:*}", "/a", ""},
    {"path_exact = /a/{x?}", "path = /a", "/a/", ""},
    {"method = GET\nmatch_query = a b: c&", "method = GET", "/?x&a+b=c%26", ""},
    {"match_cookie = b: 2", "", "/", "\nCookie: a=1; b=2"},
    {"match_header = x-a", "", "/", "\nX-A:"},
    {"path = /", "path_exact = /a\nmatch_header = X-A: 1\npriority = -1", "/a", "\nX-A: 1"},
};

static const char *winner_in(const char *text, size_t duel)
{
    const struct config *config = fixture_load_good(text);
    const struct router *router = router_compile(fixture_arena(), config, &report);
    struct request request =
        sample_request(duels[duel].target, arena_printf(fixture_arena(), "Host: h%s", duels[duel].field));
    enum http_error error;
    const struct route_config *route = router_match(router, config->listeners[0], &request, &error);

    ck_assert_uint_eq(report.errors, 0);
    return route ? route->section.name : NULL;
}

TEST_EACH(merits_count_in_their_order, i, COUNT_OF(duels))
{
    const char *alone = arena_printf(fixture_arena(), WEB ROUTE("loser", "%s"), duels[i].loser);
    const char *both = arena_printf(fixture_arena(), "%s" ROUTE("winner", "%s"), alone, duels[i].winner);

    ck_assert_pstr_eq(winner_in(alone, i), "loser");
    ck_assert_pstr_eq(winner_in(both, i), "winner");
}

static const char *const apart[] = {
    WEB ROUTE("a", "path_exact = /a") ROUTE("b", "path_exact = /a/"),
    WEB ROUTE("a", "method = GET") ROUTE("b", "method = HEAD"),
    WEB ROUTE("a", "match_header = A: 1") ROUTE("b", "match_header = a: 2"),
    WEB ROUTE("a", "match_header = A") ROUTE("b", "match_header = B\npriority = 1"),
};

TEST_EACH(routes_that_no_request_confuses_do_not_tie, i, COUNT_OF(apart))
{
    router_compile(fixture_arena(), fixture_load_good(apart[i]), &report);
    ck_assert_uint_eq(report.errors, 0);
}

static const char *const bad[][2] = {
    {WEB ROUTE("a", "path = /a/") ROUTE("b", "path = /%61"), "same requests as route \"a\""},
    {WEB ROUTE("a", "path = /{x}") ROUTE("b", "path = /{y}"), "same requests"},
    {WEB ROUTE("a", "path_regex = a") ROUTE("b", "path_regex = a"), "same requests"},
    {WEB ROUTE("a", "method = GET, PUT") ROUTE("b", "method = PUT"), "same requests"},
    {WEB ROUTE("a", "match_header = A") ROUTE("b", "match_cookie = b"), "same requests"},
    {WEB ROUTE("a", "path = /{x"), "not closed"},
    {WEB ROUTE("a", "path = /{x}.txt"), "whole segment"},
    {WEB ROUTE("a", "path = /{x}/{x}"), "one name"},
    {WEB ROUTE("a", "path = /{x?}/a"), "optional"},
    {WEB ROUTE("a", "path = /{x:*}/a"), "takes the rest"},
    {WEB ROUTE("a", "path_regex = (a"), "malformed regular expression"},
    {WEB ROUTE("a", "match_query = a=1"), "Name: value"},
    {WEB ROUTE("a", "path = a"), "slash"},
    {WEB ROUTE("a", "path = /a/*"), "prefix"},
    {WEB ROUTE("a", "host = a.*"), "not a host name"},
};

TEST_EACH(a_route_that_cannot_work_is_explained, i, COUNT_OF(bad))
{
    router_compile(fixture_arena(), fixture_load_good(bad[i][0]), &report);
    ck_assert_ptr_nonnull(strstr(buffer_string(&report.text), bad[i][1]));
}
