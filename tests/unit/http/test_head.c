#include "http/sample.h"

TEST(setting_a_field_replaces_the_first_and_drops_the_rest)
{
    struct head *head = sample_response_head(200, "Date: 1\nA: 2\nDate: 3");

    head_set(head, FIELD_DATE, SLICE("4"));
    head_set(head, FIELD_LOCATION, SLICE("/"));
    ck_assert_str_eq(sample_fields(head), "Date: 4\nA: 2\nLocation: /");
}

TEST(a_dropped_field_stays_for_the_log_alone)
{
    struct head *head = sample_request_head("GET", "/", "Referer: a");

    head_drop_all(head, FIELD_BIT(FIELD_REFERER));
    ck_assert(!head_has(head, FIELD_REFERER) && !head_get(head, FIELD_REFERER).data);
    ASSERT_TEXT(head_get_received(head, FIELD_REFERER), "a");
}

TEST(slices_stay_put_while_a_head_grows)
{
    struct head *head = sample_response_head(200, "");
    struct slice first = head_copy(head, SLICE("first"));

    for (uint64_t i = 0; i < 200; i++)
        head_add_known(head, FIELD_SET_COOKIE, head_copy_number(head, i));
    ASSERT_TEXT(first, "first");
    ASSERT_TEXT(head_get(head, FIELD_SET_COOKIE), "0");
    ck_assert_uint_eq(head_count(head, FIELD_SET_COOKIE), 200);
}

TEST(a_cookie_is_found_by_its_whole_name_in_any_cookie_field)
{
    struct head *head = sample_request_head("GET", "/", "Cookie: sid=1\nCookie: a=id=2; id=3");

    ASSERT_TEXT(head_get_cookie(head, SLICE("id")), "3");
    ck_assert_ptr_null(head_get_cookie(head, SLICE("s")).data);
}
