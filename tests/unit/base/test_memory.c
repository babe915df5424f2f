#include "base/budget.h"
#include "base/memory.h"
#include "unit.h"

TEST(a_block_is_as_large_as_promised_and_is_accounted_for)
{
    int64_t before = budget_own_bytes();

    for (size_t size = 1; size < 300000; size += 1 + size / 8) {
        size_t rounded = memory_round(size);
        char *block = memory_take(size);
        ck_assert(block && rounded >= size && memory_round(rounded) == rounded);
        block[rounded - 1] = 1;
        ck_assert_int_eq(budget_own_bytes() - before, rounded);
        memory_give(block, size);
    }
    memory_trim();
    ck_assert_uint_eq(memory_trim(), 0);
}
