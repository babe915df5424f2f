#include "http/sample.h"

TEST(the_path_is_resolved_and_the_query_is_left_alone)
{
    struct request request = sample_request("/a/../b%20?c=/../d", "Host: App.Test.:81");

    ASSERT_TEXT(request.head->target, "/b%20?c=/../d");
    ASSERT_TEXT(request.path, "/b%20");
    ASSERT_TEXT(request.query, "c=/../d");
    ASSERT_TEXT(request.host, "app.test");
    ASSERT_TEXT(request.authority, "App.Test.:81");
}

TEST(an_absolute_target_overrides_host)
{
    struct request request = sample_request("HTTP://b:81?q", "Host: a");

    ASSERT_TEXT(request.head->target, "/?q");
    ck_assert_str_eq(sample_fields(request.head), "Host: b:81");
}

static const struct {
    const char *method, *target, *fields;
    enum http_error error;
} cases[] = {
    {"OPTIONS", "*", "Host: a", HTTP_OK},
    {"GET", "*", "Host: a", HTTP_ERROR_BAD_TARGET},
    {"GET", "/a#b", "Host: a", HTTP_ERROR_BAD_TARGET},
    {"GET", "http://u@a/", "Host: a", HTTP_ERROR_BAD_TARGET},
    {"GET", "ftp://a/", "Host: a", HTTP_ERROR_BAD_TARGET},
    {"GET", "/", "", HTTP_ERROR_BAD_HOST},
    {"GET", "/", "Host: a\nHost: a", HTTP_ERROR_BAD_HOST},
    {"CONNECT", "a:443", "Host: a", HTTP_ERROR_CONNECT},
};

TEST_EACH(an_unusual_request_gets_its_verdict, i, COUNT_OF(cases))
{
    struct request request = {.head = sample_request_head(cases[i].method, cases[i].target, cases[i].fields)};

    ck_assert_int_eq(request_examine(&request), cases[i].error);
}
