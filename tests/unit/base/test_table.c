#include "base/table.h"
#include "unit.h"

TEST(entries_survive_growth_and_can_be_replaced)
{
    struct arena arena = {0};
    struct table table = {0};
    char *keys[500];

    ck_assert_ptr_null(table_get(&table, SLICE("0")));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        keys[i] = arena_printf(&arena, "%zu", i);
        table_put(&table, &arena, slice_from(keys[i]), &table);
        table_put(&table, &arena, slice_from(keys[i]), keys[i]);
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        ck_assert_ptr_eq(table_get(&table, slice_from(keys[i])), keys[i]);
    ck_assert(table.count == COUNT_OF(keys) && !table_get(&table, SLICE("")));
    arena_free(&arena);
}
