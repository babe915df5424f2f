#include "http/encoding.h"
#include "http/sample.h"

static const struct {
    const char *fields, *chosen;
} choices[] = {
    {"", "identity"},
    {"Accept-Encoding: deflate", "identity"},
    {"Accept-Encoding: gzip, deflate, br, zstd", "zstd"},
    {"accept-encoding: X-GZIP", "gzip"},
    {"Accept-Encoding: gzip ; Q=0.501, br;q=0.5", "gzip"},
    {"Accept-Encoding: *", "zstd"},
    {"Accept-Encoding: zstd;q=0, *", "br"},
    {"Accept-Encoding: *;q=0", "identity"},
    {"Accept-Encoding: gzip;q=0.000", "identity"},
    {"Accept-Encoding: gzip;q=0.001", "gzip"},
    {"Accept-Encoding: gzip;q=0.5, identity", "identity"},
    {"Accept-Encoding: gzip;q=0.1\nAccept-Encoding: br;q=0.2", "br"},
    {"Accept-Encoding: gzip;q=0\nAccept-Encoding: gzip", "identity"},
    {"Accept-Encoding: gzip;q=, br;q=1.5, zstd;q=0.x", "identity"},
};

TEST_EACH(the_highest_q_value_wins, i, COUNT_OF(choices))
{
    struct head *request = sample_request_head("GET", "/", choices[i].fields);

    ASSERT_TEXT(encoding_name(encoding_choose(request, ENCODINGS_ALL)), choices[i].chosen);
}

TEST(only_what_is_offered_is_chosen)
{
    struct head *request = sample_request_head("GET", "/", "Accept-Encoding: br, gzip;q=0.1");

    ck_assert_int_eq(encoding_choose(request, ENCODING_BIT(ENCODING_GZIP)), ENCODING_GZIP);
    ck_assert_int_eq(encoding_choose(request, ENCODING_BIT(ENCODING_ZSTD)), ENCODING_IDENTITY);
}
