#include "base/report.h"
#include "unit.h"

TEST(a_message_is_one_line_and_is_said_once)
{
    struct report report = {0};

    report_error(&report, (struct origin){"a", 1}, "x\ny");
    report_error(&report, (struct origin){"a", 1}, "x\ny");
    report_warning(&report, (struct origin){"a", 0}, "z");
    ck_assert_str_eq(buffer_string(&report.text), "a:1: x\\x0Ay\na: warning: z\n");
    ck_assert(report.errors == 1 && report.warnings == 1);
    report_free(&report);
}

TEST(a_flood_is_counted_but_not_printed)
{
    struct report report = {0};

    for (unsigned i = 1; i <= 1100; i++)
        report_error(&report, (struct origin){"a", i}, "x");
    ck_assert_uint_eq(report.errors, 1100);
    ck_assert_str_eq(strstr(buffer_string(&report.text), "a:1000:"),
                     "a:1000: x\nmore errors follow; mend these 1000 first\n");
    report_free(&report);
}
