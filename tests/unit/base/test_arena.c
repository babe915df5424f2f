#include "base/arena.h"
#include "unit.h"

static int releases;

static void release(void *expected)
{
    ck_assert_int_eq(releases++, *(int *)expected);
}

static void ask_too_much(void *arena)
{
    static int order[] = {0, 1};

    arena_defer(arena, release, &order[1]);
    arena_defer(arena, release, &order[0]);
    ARENA_ARRAY(arena, uint64_t, SIZE_MAX / 4);
}

TEST(running_out_leaves_and_still_releases_latest_first)
{
    struct arena arena = {0};

    ck_assert(!arena_try(&arena, ask_too_much, &arena));
    arena_free(&arena);
    ck_assert_int_eq(releases, 2);
}

TEST(memory_is_zeroed_and_aligned)
{
    struct arena arena = {0};

    for (size_t size = 1; size < 40000; size += size / 2 + 1) {
        char *bytes = arena_alloc(&arena, size, 1, CACHE_LINE);
        ck_assert((uintptr_t)bytes % CACHE_LINE == 0 && !bytes[0] && !bytes[size - 1]);
        memset(bytes, 1, size);
    }
    arena_free(&arena);
}
