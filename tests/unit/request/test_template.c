#include "base/escape.h"
#include "http/sample.h"
#include "request/template.h"

static struct arena arena;
static struct report report;
static struct buffer out;

static const char *const cases[][2] = {
    {"", ""},
    {"{method} {host}{target}", "GET a/p?q"},
    {"<{header.x}>", "<&#60;1, 2>"},
    {"{cookie.id}|{cookie.none}|{header.none}", "7||"},
    {"{\"a\": {}} \\{host} {host", "{\"a\": {}} {host} {host"},
    {"{header.y}", "{host}"},
};

TEST_EACH(variables_alone_are_replaced_and_escaped, i, COUNT_OF(cases))
{
    struct request request = sample_request("/p?q", "Host: A:81\nX: <1\nX: 2\nCookie: id=7\nY: {host}");

    template_render(template_compile(&arena, slice_from(cases[i][0]), (struct origin){"f", 1}, &report),
                    &request, escape_html, &out);
    ck_assert_uint_eq(report.errors, 0);
    ASSERT_TEXT(buffer_slice(&out), cases[i][1]);
}

TEST(an_unknown_variable_is_named)
{
    template_compile(&arena, SLICE("{hots}"), (struct origin){"f", 3}, &report);
    ck_assert_ptr_nonnull(strstr(buffer_string(&report.text), "f:3: unknown variable \"{hots}\""));
}
