/*
 * One thread's hash table of entries in order of age, bounded in count and in bytes, for keys that a peer may
 * choose. Keys are compared in constant time, so they may be secrets.
 */
#pragma once

#include "base/list.h"
#include "base/slice.h"

/* Embedded in what is cached. The owner sets the first three. */
struct lru_entry {
    uint64_t scope; /* keeps equal keys apart */
    struct slice key;
    size_t bytes;
    uint64_t hash;
    struct lru_entry *next_in_chain;
    struct list by_age;
};

struct lru_limits {
    size_t most_entries, most_bytes;
    size_t hashed_bytes; /* of a key's end */
    void (*release)(struct lru_entry *entry);
};

/* Zeroed, it is empty and holds no memory. */
struct lru {
    const struct lru_limits *limits;
    struct lru_entry **chains;
    struct list by_age; /* oldest first */
    size_t count, bytes;
    uint64_t secret[2];
};

/* NULL if there is none. It is valid until the next add or remove. */
struct lru_entry *lru_find(const struct lru *lru, uint64_t scope, struct slice key);

/* Takes over the entry, as the youngest and in place of one with its key. It may be released at once.
 * `limits` is the same at each call. */
void lru_add(struct lru *lru, const struct lru_limits *limits, struct lru_entry *entry);

/* Makes it the youngest. */
void lru_touch(struct lru *lru, struct lru_entry *entry);

/* NULL if it is empty. */
struct lru_entry *lru_oldest(const struct lru *lru);

void lru_remove(struct lru *lru, struct lru_entry *entry);

/* Back to the zeroed state. */
void lru_clear(struct lru *lru);
