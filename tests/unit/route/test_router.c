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
    const struct route_config *route = router_match(router, config->listeners[cases[i].listener], &request);

    ck_assert_uint_eq(report.errors, 0);
    ck_assert_pstr_eq(route ? route->section.name : NULL, cases[i].route);
}

static const char *const bad[][2] = {
    {WEB ROUTE("a", "path = /a/") ROUTE("b", "path = /%61"), "same requests as route \"a\""},
    {WEB ROUTE("a", "path = a"), "slash"},
    {WEB ROUTE("a", "path = /a/*"), "prefix"},
    {WEB ROUTE("a", "host = a.*"), "not a host name"},
};

TEST_EACH(a_route_that_cannot_work_is_explained, i, COUNT_OF(bad))
{
    router_compile(fixture_arena(), fixture_load_good(bad[i][0]), &report);
    ck_assert_ptr_nonnull(strstr(buffer_string(&report.text), bad[i][1]));
}
