#include "config/fixture.h"
#include "listener/listener_set.h"

static struct listener_set set;

/* Returns the report's text. Nothing is bound. */
static const char *compile(const char *text)
{
    struct report report = {0};

    listener_set_compile(&set, fixture_arena(), fixture_load_good(text), &report);

    const char *copy = arena_copy(fixture_arena(), buffer_slice(&report.text));
    report_free(&report);
    return copy;
}

TEST(a_bare_admin_port_is_on_loopback)
{
    ck_assert_str_eq(compile(WEB "[admin]\nbind = 9090\n"), "");
    ck_assert_uint_eq(set.address_count, 2);
    ck_assert(!set.addresses[0].admin && set.addresses[1].admin);
    ck_assert_str_eq(address_format(&set.addresses[1].address).text, "127.0.0.1:9090");
    ck_assert_ptr_eq(listener_set_find(&set, &set.addresses[1].address), &set.addresses[1]);
    ck_assert_ptr_null(listener_set_find(NULL, &set.addresses[1].address));
}

static const struct {
    const char *text, *error;
} faults[] = {
    {WEB "[listener other]\nbind = 127.0.0.1:8080\n", "is taken by :8080 of listener \"web\" at line 2"},
    {WEB "[admin]\nbind = 8080\n", "is taken by :8080 of listener \"web\""},
    {WEB "bind = https://127.0.0.1:8443\n", "needs a certificate"},
    {WEB "[admin]\nbind = https://127.0.0.1:9090\n", "which [admin] does not have"},
    {WEB "tls_min_version = 1.3\n", "\"tls_min_version\" does nothing without tls_cert"},
};

TEST_EACH(what_could_not_be_served_as_written_is_an_error, i, COUNT_OF(faults))
{
    const char *report = compile(faults[i].text);

    ck_assert_msg(strstr(report, faults[i].error), "%s", report);
}
