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

TEST(any_byte_is_judged_alike_at_any_place_in_a_value)
{
    for (int byte = 0; byte < 256; byte++) {
        bool clean = byte == '\t' || (byte >= ' ' && byte != 0x7f);
        for (size_t length = 1; length <= 25; length++) {
            for (size_t place = 0; place < length; place++) {
                char value[25];
                memset(value, " ~\x80\xff"[(length + place) % 4], length);
                value[place] = (char)byte;
                if (field_value_is_clean((struct slice){value, length}) != clean)
                    ck_abort_msg("%d at %zu of %zu", byte, place, length);
            }
        }
    }
}

TEST(a_token_is_lowered_like_any_text)
{
    char ascii[128], lower[128], expected[128];

    for (size_t i = 0; i < sizeof ascii; i++)
        ascii[i] = (char)i;
    for (size_t start = 0; start < sizeof ascii; start++) {
        for (size_t length = 0; length <= LESSER(sizeof ascii - start, 25); length++) {
            struct slice text = {ascii + start, length};
            if (!slice_equal(token_lower(text, lower), slice_lower(text, expected)))
                ck_abort_msg("%zu bytes from %zu", length, start);
        }
    }
}

TEST(a_name_in_lower_case_is_recognized_as_in_any_other)
{
    enum field_id found;
    char lower[32];

    for (enum field_id id = FIELD_OTHER + 1; id < FIELD_IDS; id++) {
        struct slice name = field_usual_name(id);
        ck_assert(slice_equal(field_recognize_lower(slice_lower(name, lower), &found), name));
        ck_assert_int_eq(found, id);
    }
    ASSERT_TEXT(field_recognize_lower(SLICE("accept-ch"), &found), "Accept-CH");
    ck_assert_int_eq(found, FIELD_OTHER);
    ck_assert_ptr_null(field_recognize_lower(SLICE("accept\rch"), &found).data);
}
