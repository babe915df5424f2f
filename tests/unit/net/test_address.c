#include "base/macros.h"
#include "net/address.h"
#include "unit.h"

static const char *const good[][2] = {
    {"127.0.0.1:65535", "127.0.0.1:65535"},
    {"[::1]:80", "[::1]:80"},
    {":80", ":80"},
    {"80", ":80"},
    {"HTTP://127.0.0.1/", "127.0.0.1:80"},
    {"https://[::1]", "[::1]:443"},
    {"unix:/a", "unix:/a"},
    {"unix:a", "unix:/base/a"},
};

TEST_EACH(an_address_is_read_and_written_back, i, COUNT_OF(good))
{
    struct endpoint endpoint;

    ck_assert_pstr_eq(endpoint_parse(&endpoint, slice_from(good[i][0]), ENDPOINT_BIND, "/base"), NULL);

    struct address_text written = address_format(&endpoint.address);
    ck_assert_str_eq(written.text, good[i][1]);
}

static const char *const bad[][2] = {
    {":80", "no host"},     {"app", "no port"},      {"a:0", "bad port"},     {"a:65536", "bad port"},
    {"::1:80", "brackets"}, {"[::1", "IPv6"},        {"1.2.3:80", "neither"}, {"a b:80", "neither"},
    {"unix:", "no path"},   {"/run/a", "unix:PATH"}, {"ftp://a", "scheme"},   {"http://a/b", "rewrite"},
};

TEST_EACH(a_bad_address_is_explained, i, COUNT_OF(bad))
{
    struct endpoint endpoint;
    const char *why = endpoint_parse(&endpoint, slice_from(bad[i][0]), ENDPOINT_CONNECT, NULL);

    ck_assert_msg(why && strstr(why, bad[i][1]), "%s: %s", bad[i][0], why ? why : "accepted");
}

TEST(a_name_is_kept_in_lower_case_for_the_resolver)
{
    struct endpoint endpoint;

    ck_assert_ptr_null(endpoint_parse(&endpoint, SLICE("App.Test:81"), ENDPOINT_CONNECT, NULL));
    ck_assert_str_eq(endpoint.host, "app.test");
    ck_assert(endpoint.port == 81 && !endpoint.address.length);
}

TEST(a_socket_path_may_have_107_bytes)
{
    struct endpoint endpoint;
    char text[5 + 108] = "unix:";

    memset(text + 5, '/', 108);
    ck_assert_ptr_null(endpoint_parse(&endpoint, (struct slice){text, sizeof text - 1}, ENDPOINT_BIND, NULL));
    ck_assert_ptr_nonnull(endpoint_parse(&endpoint, (struct slice){text, sizeof text}, ENDPOINT_BIND, NULL));
}
