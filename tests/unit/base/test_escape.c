#include "base/escape.h"
#include "unit.h"

TEST(a_log_field_escapes_more_than_a_message)
{
    struct slice text = SLICE("a\0\x7f\"\\\xe9 ");
    struct buffer out = {0};

    escape_controls(&out, text);
    ck_assert_str_eq(buffer_string(&out), "a\\x00\\x7F\"\\\xe9 ");
    buffer_clear(&out);
    escape_log(&out, text);
    ck_assert_str_eq(buffer_string(&out), "a\\x00\\x7F\\x22\\x5C\\xE9 ");
    buffer_clear(&out);
}
