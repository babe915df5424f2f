#include "base/lru.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/macros.h"
#include "base/random.h"

/* Bounds a look-up among keys that end alike. */
enum { MOST_IN_CHAIN = 8 };

static uint64_t hash_of(const struct lru *lru, uint64_t scope, struct slice key)
{
    struct slice end = slice_skip(key, key.length - LESSER(key.length, lru->limits->hashed_bytes));

    return hash_keyed(end, lru->secret) ^ hash_mix(scope);
}

static struct lru_entry **chain_of(const struct lru *lru, uint64_t hash)
{
    return &lru->chains[hash % lru->limits->most_entries];
}

/* In constant time, as CRYPTO_memcmp is, but by words. */
static bool are_same(const char *a, const char *b, size_t length)
{
    uint64_t difference = 0, x, y;
    size_t i = 0;

    for (; i + sizeof x <= length; i += sizeof x) {
        memcpy(&x, a + i, sizeof x);
        memcpy(&y, b + i, sizeof y);
        difference |= x ^ y;
        __asm__("" : "+r"(difference)); /* the compiler must not learn that it could stop */
    }
    for (; i < length; i++) {
        difference |= (uint8_t)(a[i] ^ b[i]);
        __asm__("" : "+r"(difference));
    }
    return difference == 0;
}

static bool holds(const struct lru_entry *entry, uint64_t hash, uint64_t scope, struct slice key)
{
    return entry->hash == hash && entry->scope == scope && entry->key.length == key.length &&
           are_same(entry->key.data, key.data, key.length);
}

struct lru_entry *lru_find(const struct lru *lru, uint64_t scope, struct slice key)
{
    if (!lru->count)
        return NULL;

    uint64_t hash = hash_of(lru, scope, key);
    struct lru_entry *entry = *chain_of(lru, hash);
    while (entry && !holds(entry, hash, scope, key))
        entry = entry->next_in_chain;
    return entry;
}

static bool prepare(struct lru *lru, const struct lru_limits *limits)
{
    if (!(lru->chains = calloc(limits->most_entries, sizeof *lru->chains)))
        return false;
    lru->limits = limits;
    list_init(&lru->by_age);
    random_fill(lru->secret, sizeof lru->secret);
    return true;
}

static void make_room(struct lru *lru, const struct lru_entry *newcomer)
{
    struct lru_entry *existing = *chain_of(lru, newcomer->hash);

    for (size_t place = 1; existing && place < MOST_IN_CHAIN &&
                           !holds(existing, newcomer->hash, newcomer->scope, newcomer->key);
         place++)
        existing = existing->next_in_chain;
    if (existing)
        lru_remove(lru, existing);
    while (lru->count == lru->limits->most_entries || lru->bytes + newcomer->bytes > lru->limits->most_bytes)
        lru_remove(lru, CONTAINER_OF(list_shift(&lru->by_age), struct lru_entry, by_age));
}

void lru_add(struct lru *lru, const struct lru_limits *limits, struct lru_entry *entry)
{
    if (entry->bytes > limits->most_bytes || (!lru->chains && !prepare(lru, limits))) {
        limits->release(entry);
        return;
    }
    entry->hash = hash_of(lru, entry->scope, entry->key);
    make_room(lru, entry);
    entry->next_in_chain = *chain_of(lru, entry->hash);
    *chain_of(lru, entry->hash) = entry;
    list_append(&lru->by_age, &entry->by_age);
    lru->count++;
    lru->bytes += entry->bytes;
}

void lru_touch(struct lru *lru, struct lru_entry *entry)
{
    list_remove(&entry->by_age);
    list_append(&lru->by_age, &entry->by_age);
}

struct lru_entry *lru_oldest(const struct lru *lru)
{
    return lru->count ? CONTAINER_OF(lru->by_age.next, struct lru_entry, by_age) : NULL;
}

void lru_remove(struct lru *lru, struct lru_entry *entry)
{
    struct lru_entry **place = chain_of(lru, entry->hash);

    while (*place != entry)
        place = &(*place)->next_in_chain;
    *place = entry->next_in_chain;
    list_remove(&entry->by_age);
    lru->count--;
    lru->bytes -= entry->bytes;
    lru->limits->release(entry);
}

void lru_clear(struct lru *lru)
{
    while (lru->count)
        lru_remove(lru, lru_oldest(lru));
    free(lru->chains);
    *lru = (struct lru){0};
}
