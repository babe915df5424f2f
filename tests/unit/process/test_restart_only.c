#include "handover_fixture.h"
#include "process/restart_only.h"

static const struct global_config *load(const char *keys)
{
    return fixture_load_good(arena_printf(fixture_arena(), "[global]\n%s\n" WEB, keys))->global;
}

static unsigned count_warnings(const char *keys, const char *expected)
{
    struct report report = {0};

    restart_only_check(load(keys), &report);
    ck_assert_uint_eq(report.errors, 0);
    ck_assert_ptr_nonnull(strstr(buffer_string(&report.text), expected));

    unsigned count = report.warnings;
    report_free(&report);
    return count;
}

static const struct {
    const char *keys, *warning;
} changes[] = {
    {"user = b\npid_file = /a",
     "proxy.ini:2: warning: \"user\" stays as it was; changing it needs a restart"},
    {"user = a", "\"pid_file\" stays"},
    {"user = a\npid_file = /a\ngroup = a", "\"group\" stays"},
    {"user = a\npid_file = /a\ncontrol_socket = /b", "\"control_socket\" stays"},
};

TEST_EACH(changing_adding_or_removing_such_a_key_earns_one_warning, i, COUNT_OF(changes))
{
    restart_only_init(load("user = a\npid_file = /a"));
    ck_assert_uint_eq(count_warnings(changes[i].keys, changes[i].warning), 1);
}

TEST(other_keys_may_change)
{
    restart_only_init(load("user = a"));
    ck_assert_uint_eq(count_warnings("max_connections = 5\nuser = a", ""), 0);
}

TEST(a_successor_compares_with_the_values_of_the_first_process)
{
    ck_assert_str_eq(fixture_hand_over(SLICE(HEADING "settled - 7\nuser=a\0")), "");
    restart_only_init(load("user = b"));
    ck_assert_uint_eq(count_warnings("user = b", "\"user\" stays"), 1);
    ck_assert_uint_eq(count_warnings("user = a", ""), 0);
}

TEST(a_key_that_only_another_version_fixes_is_ignored)
{
    ck_assert_str_eq(fixture_hand_over(SLICE(HEADING "settled - 22\nno_such=a\0workers=100\0")), "");
    restart_only_init(load("workers = 1"));
    ck_assert_uint_eq(count_warnings("workers = 1", ""), 0);
}
