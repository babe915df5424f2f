#include "base/slice.h"
#include "unit.h"

TEST(cutting_tells_an_empty_rest_from_none)
{
    struct slice rest = SLICE("a,");

    ck_assert(slice_equal(slice_cut(&rest, ','), SLICE("a")) && rest.data);
    ck_assert(!slice_cut(&rest, ',').length && !rest.data);
}

TEST(words_are_split_at_blanks)
{
    struct slice rest = SLICE(" a\t bc ");

    ck_assert(slice_equal(slice_next_word(&rest), SLICE("a")));
    ck_assert(slice_equal(slice_next_word(&rest), SLICE("bc")));
    ck_assert_uint_eq(slice_next_word(&rest).length, 0);
}

TEST(only_letters_have_a_case)
{
    ck_assert(slice_equal_nocase(SLICE("Az"), SLICE("aZ")));
    ck_assert(!slice_equal_nocase(SLICE("["), SLICE("{")));
    ck_assert(!slice_starts_with_nocase(SLICE("a"), SLICE("ab")));
}

TEST(a_number_is_digits_up_to_int64_max)
{
    uint64_t number;

    ck_assert(slice_to_number(SLICE("9223372036854775807"), &number) && number == INT64_MAX);
    ck_assert(!slice_to_number(SLICE("9223372036854775808"), &number));
    ck_assert(!slice_to_number(SLICE(""), &number) && !slice_to_number(SLICE("+1"), &number));
}

TEST(what_is_no_number_leaves_the_number_alone)
{
    uint64_t number = 7;

    ck_assert(!slice_to_number(SLICE(""), &number) && !slice_to_number(SLICE("1x"), &number));
    ck_assert_uint_eq(number, 7);
}
