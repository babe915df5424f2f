/*
 * Unit tests, over Check. A test registers itself, and runs in a process of its own:
 *
 *     TEST(an_empty_slice_equals_itself)
 *     {
 *         ck_assert(...);
 *     }
 *
 * A folder is a suite and a file is a case, so CK_RUN_SUITE=base or CK_RUN_CASE=base/test_slice.c
 * chooses among them.
 */
#pragma once

#include <check.h>

/* Check's old name for ck_abort_msg would rewrite our own functions and members. */
#undef fail

struct unit_test {
    TTest check;
    int rounds;
    struct unit_test *next;
};

/* Before main. Keeps the pointer. */
void unit_register(struct unit_test *test);

/* A test that runs `count` times, with the int named `index` going from 0 to count - 1. */
#define TEST_EACH(name, index, count)                                                                  \
    static void test_##name(int);                                                                      \
    __attribute__((constructor)) static void register_##name(void)                                     \
    {                                                                                                  \
        static struct unit_test test = {{#name, test_##name, __FILE__, __LINE__}, (int)(count), NULL}; \
        unit_register(&test);                                                                          \
    }                                                                                                  \
    static void test_##name(__attribute__((unused)) int(index))

#define TEST(name) TEST_EACH(name, unit_round, 1)
