#include "base/lru.h"
#include "unit.h"

static struct lru_entry entries[4];
static unsigned released; /* a bit for each entry */

static void release(struct lru_entry *entry)
{
    released |= 1U << (entry - entries);
}

static const struct lru_limits limits = {.most_entries = 3, .most_bytes = 100, .hashed_bytes = 2, release};

static void add(struct lru *lru, size_t index, uint64_t scope, const char *key, size_t bytes)
{
    entries[index] = (struct lru_entry){.scope = scope, .key = slice_from(key), .bytes = bytes};
    lru_add(lru, &limits, &entries[index]);
}

TEST(the_entry_unused_for_longest_makes_room)
{
    struct lru lru = {0};

    released = 0;
    add(&lru, 0, 0, "a", 1);
    add(&lru, 1, 0, "b", 1);
    add(&lru, 2, 0, "c", 1);
    lru_touch(&lru, &entries[0]);
    add(&lru, 3, 0, "d", 1);
    ck_assert_uint_eq(released, 1U << 1);
    ck_assert_ptr_null(lru_find(&lru, 0, SLICE("b")));
    ck_assert_ptr_eq(lru_oldest(&lru), &entries[2]);
    lru_clear(&lru);
    ck_assert_uint_eq(released, 15);
}

TEST(bytes_are_bounded_too)
{
    struct lru lru = {0};

    released = 0;
    add(&lru, 0, 0, "a", 60);
    add(&lru, 1, 0, "b", 40);
    ck_assert_uint_eq(released, 0);
    add(&lru, 2, 0, "c", 1);
    ck_assert(released == 1 && lru.bytes == 41);
    lru_clear(&lru);
}

TEST(only_the_whole_key_in_its_scope_finds_or_replaces_an_entry)
{
    struct lru lru = {0};

    released = 0;
    add(&lru, 0, 1, "a.js", 1);
    add(&lru, 1, 2, "a.js", 1);
    ck_assert_ptr_null(lru_find(&lru, 1, SLICE("b.js")));
    add(&lru, 2, 1, "a.js", 1);
    ck_assert_uint_eq(released, 1);
    ck_assert_ptr_eq(lru_find(&lru, 1, SLICE("a.js")), &entries[2]);
    ck_assert_ptr_eq(lru_find(&lru, 2, SLICE("a.js")), &entries[1]);
    lru_clear(&lru);
}
