#include "config/load.h"
#include "fixture.h"

TEST(unset_keys_have_their_defaults)
{
    const struct config *config = fixture_load_good(WEB "[route a]\nupstream = a:1\n");
    const struct listener_config *web = config->listeners[0];

    ck_assert_uint_eq(config->global->workers, CONFIG_AUTO);
    ck_assert_uint_eq(config->global->pin_workers, PIN_WORKERS_AUTO);
    ck_assert_str_eq(config->log->access->text, "stdout");
    ck_assert_uint_eq(web->socket_mode, 0660);
    ck_assert_uint_eq(web->max_requests, UNLIMITED);
    ck_assert_uint_eq(config->routes[0]->target->connect_timeout_ms, 5000);
    ck_assert_uint_eq(config_origin(&web->section, &web->backlog).line, 1);
    ck_assert_uint_eq(config_origin(&web->section, &web->bind).line, 2);
}

TEST(a_defaults_section_fills_what_is_unset_wherever_it_stands)
{
    const struct config *config =
        fixture_load_good(WEB "[route a]\nupstream = a:1\n"
                              "[route b]\nupstream = u:1\nlistener = off\nresponse-timeout = off\n"
                              "[upstream u:1]\nserver = b:1\nmax_idle = 0\n"
                              "[route_defaults]\nlistener = web web\nresponse_timeout = 2\n"
                              "[Upstream-Defaults]\nmax_idle = 7\n");
    const struct route_config *a = config->routes[0], *b = config->routes[1];

    ck_assert(a->listener_count == 1 && a->listeners[0] == config->listeners[0]);
    ck_assert_uint_eq(a->response_timeout_ms, 2000);
    ck_assert_uint_eq(config_origin(&a->section, &a->response_timeout_ms).line, 14);
    ck_assert_uint_eq(a->target->max_idle, 7);
    ck_assert_uint_eq(b->listener_count, 0);
    ck_assert_uint_eq(b->response_timeout_ms, UNLIMITED);
    ck_assert_uint_eq(b->target->max_idle, 0);
    ck_assert_str_eq(b->target->server->text, "b:1");
}

TEST(thousands_of_routes_share_the_upstreams_of_their_addresses)
{
    struct buffer text = {0};

    buffer_append(&text, SLICE(WEB));
    for (int i = 0; i < 10000; i++)
        buffer_printf(&text, "[route r%d]\nupstream = a:%d\n", i, 1 + i % 100);

    const struct config *config = fixture_load_good(buffer_string(&text));
    ck_assert(config->route_count == 10000 && config->upstream_count == 100);
    ck_assert_uint_eq(config->routes[9999]->section.index, 9999);
    ck_assert_ptr_eq(config->routes[9999]->target, config->upstreams[99]);
    ck_assert_str_eq(config->upstreams[99]->section.name, "a:100");
    buffer_clear(&text);
}

TEST(options_make_a_config_and_are_taken_literally)
{
    struct report report = {0};
    const struct config *config = config_from_addresses(fixture_arena(), (const char *[]){":80"}, 1,
                                                        (const char *[]){"a:1", "unix:${B} #"}, 2, &report);

    ck_assert(!report.errors && !config->path);
    ck_assert_str_eq(config->listeners[0]->bind->origin.file, "--listen");
    ck_assert_str_eq(config->routes[0]->target->server->next->text, "unix:${B} #");
    ck_assert_str_eq(config->routes[0]->target->server->origin.file, "--to");
}
