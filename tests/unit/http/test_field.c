#include "http/sample.h"

TEST(every_known_name_is_identified_in_any_letter_case)
{
    for (enum field_id id = FIELD_OTHER + 1; id < FIELD_IDS; id++) {
        struct slice name = field_usual_name(id);
        char lower[32];
        for (size_t i = 0; i < name.length; i++)
            lower[i] = ascii_lower(name.data[i]);
        ck_assert_int_eq(field_identify(name), id);
        ck_assert_int_eq(field_identify((struct slice){lower, name.length}), id);
    }
    ck_assert_int_eq(field_identify(SLICE("Hast")), FIELD_OTHER);
}

TEST(underscores_do_not_hide_a_forwarding_field)
{
    ck_assert_int_eq(field_identify(SLICE("x_forwarded_for")), FIELD_X_FORWARDED_OTHER);
    ck_assert_int_eq(field_identify(SLICE("X_Real_IP")), FIELD_X_REAL_IP);
}

TEST(a_list_matches_whole_elements)
{
    ck_assert(token_list_has(SLICE(", a ,,\tClose"), SLICE("close")));
    ck_assert(!token_list_has(SLICE("closed, a close"), SLICE("close")));
}

TEST(a_value_may_hold_no_control_character_but_the_tab)
{
    ck_assert(field_value_is_clean(SLICE("a\t\xff")));
    ck_assert(!field_value_is_clean(SLICE("a\r")) && !field_value_is_clean(SLICE("\0")));
    ck_assert(!field_value_is_clean(SLICE("\x7f")));
}
