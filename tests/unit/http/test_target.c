#include "http/sample.h"
#include "http/target.h"

static const char *const paths[][2] = {
    {"/a/./b", "/a/b"}, {"/a/b/..", "/a/"},   {"/../../a", "/a"},     {"/a/%2E%2e/b", "/b"},
    {"/a/.%2e", "/"},   {"/a//../b", "/a/b"}, {"/.../.a", "/.../.a"}, {"/..%2fa", "/..%2fa"},
};

TEST_EACH(dot_segments_are_resolved_and_never_leave_the_root, i, COUNT_OF(paths))
{
    char out[32];
    struct slice path = slice_from(paths[i][0]), resolved = {out, path_resolve_dots(path, out)};

    ASSERT_TEXT(resolved, paths[i][1]);
    ck_assert_int_eq(path_has_dot_segment(path), !slice_equal(path, resolved));
}

TEST(escapes_are_decoded_once_and_stray_percent_signs_stay)
{
    char out[32];
    struct slice decoded = {out, percent_decode(SLICE("%41%2541%zz%4"), out)};

    ASSERT_TEXT(decoded, "A%41%zz%4");
}

static const char *const authorities[][2] = {
    {"a.test.:80", "a.test"},
    {"[::1]:65535", "[::1]"},
    {"a_b:", "a_b"},
    {"", NULL},
    {"a..b", NULL},
    {"u@a", NULL},
    {"a,b", NULL},
    {"a:65536", NULL},
    {"[::1", NULL},
    {"[]", NULL},
};

TEST_EACH(an_authority_yields_its_host_or_is_refused, i, COUNT_OF(authorities))
{
    struct slice host;
    bool good = authority_host(slice_from(authorities[i][0]), &host);

    ck_assert_pstr_eq(good ? sample_string(host) : NULL, authorities[i][1]);
}
