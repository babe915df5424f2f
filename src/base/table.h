/* A map from bytes to pointers, built in an arena. Once built, any number of threads may read it. */
#pragma once

#include "base/arena.h"

/* Zeroed, it is empty. */
struct table {
    struct table_slot *slots;
    size_t capacity, count;
};

void *table_get(const struct table *table, struct slice key);

/* Adds or replaces. The key's bytes are not copied, and the value is not NULL. */
void table_put(struct table *table, struct arena *arena, struct slice key, void *value);
