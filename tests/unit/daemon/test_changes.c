#include "config/fixture.h"
#include "daemon/changes.h"

#define APP "[upstream app]\nserver = 127.0.0.1:1\n"

static const char *describe(const char *before, const char *after)
{
    const struct config *old = fixture_load_good(before), *next = fixture_load_good(after);
    struct buffer text = {0};

    changes_describe(&text, old, next);

    const char *copy = arena_copy(fixture_arena(), buffer_slice(&text));
    buffer_clear(&text);
    return copy;
}

static const struct {
    const char *before, *after, *summary;
} cases[] = {
    {WEB, "# A comment.\n" WEB, "no setting changed\n"},
    {WEB, WEB "[route a]\nrespond = 200\n", "added route a\n"},
    {WEB "[route a]\nrespond = 200\n", WEB, "removed route a\n"},
    {WEB "[route a]\nrespond = 200 old-secret\n", WEB "[route a]\nrespond = 200 new-secret\n",
     "changed route a: respond\n"},
    {WEB "idle_timeout = 60s\n", WEB "idle_timeout = 1m\n", "no setting changed\n"},
    {WEB, "[global]\nworkers = 3\nuser = a\n" WEB, "no setting changed\n"},
    {WEB, "[global]\nworkers = 3\nmax_connections = 9\n" WEB, "changed global: max_connections\n"},
    {WEB APP "server = 127.0.0.1:2\n[route a]\nupstream = app\n",
     WEB "[upstream app]\nserver = 127.0.0.1:1 weight=2\nserver = 127.0.0.1:3\n[route a]\nupstream = app\n",
     "changed upstream app: server\n"
     "changed server 127.0.0.1:1 of upstream app\n"
     "added server 127.0.0.1:3 of upstream app\n"
     "removed server 127.0.0.1:2 of upstream app\n"},
};

TEST_EACH(a_reload_names_what_takes_effect_and_never_a_value, i, COUNT_OF(cases))
{
    ck_assert_str_eq(describe(cases[i].before, cases[i].after), cases[i].summary);
}

TEST(a_long_list_is_cut_after_fifty_lines)
{
    const char *after = WEB;

    for (int i = 1; i <= 53; i++)
        after = arena_printf(fixture_arena(), "%s[route r%d]\npath = /%d\nrespond = 200\n", after, i, i);
    ck_assert_str_eq(strstr(describe(WEB, after), "added route r50\n"),
                     "added route r50\nand 3 more changes\n");
}
