#include "metrics/exposition.h"
#include "unit.h"

TEST(any_bytes_make_a_valid_label)
{
    struct buffer out = {0};
    struct exposition text = {.out = &out, .name = "m"};

    exposition_add_label(&text, "a", "\"\\u\n\xff\xc3\xa9");
    exposition_sample_by(&text, "b", "c", 7);
    exposition_end(&text);
    ck_assert_str_eq(buffer_string(&out), "m{a=\"\\\"\\\\u\\\\u000A\\\\u00FF\xc3\xa9\",b=\"c\"} 7\n");
    buffer_clear(&out);
}

TEST(a_histogram_is_cumulative_and_in_seconds)
{
    struct buffer out = {0};
    struct exposition text = {.out = &out, .name = "m"};

    exposition_histogram(&text, &(struct histogram){{1, 2, [HISTOGRAM_BUCKETS - 1] = 4}, 61000025});
    ck_assert(strstr(buffer_string(&out), "m_bucket{le=\"0.00025\"} 1\nm_bucket{le=\"0.0005\"} 3\n"));
    ck_assert(
        strstr(buffer_string(&out), "\"10\"} 3\nm_bucket{le=\"+Inf\"} 7\nm_sum 61.000025\nm_count 7\n"));
    buffer_clear(&out);
}
