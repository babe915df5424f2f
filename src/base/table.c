#include "base/table.h"

#include "base/hash.h"

struct table_slot {
    struct slice key;
    void *value;
};

static struct table_slot *slot_for(const struct table *table, struct slice key)
{
    for (size_t index = hash_bytes(key, 0);; index++) {
        struct table_slot *slot = &table->slots[index & (table->capacity - 1)];
        if (!slot->value || slice_equal(slot->key, key))
            return slot;
    }
}

void *table_get(const struct table *table, struct slice key)
{
    return table->count ? slot_for(table, key)->value : NULL;
}

static void grow(struct table *table, struct arena *arena)
{
    struct table old = *table;
    size_t capacity = old.capacity ? old.capacity * 4 : 4;

    table->slots = ARENA_ARRAY(arena, struct table_slot, capacity);
    table->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *slot_for(table, old.slots[i].key) = old.slots[i];
}

void table_put(struct table *table, struct arena *arena, struct slice key, void *value)
{
    ASSERT(value);
    if (table->count * 2 >= table->capacity)
        grow(table, arena);

    struct table_slot *slot = slot_for(table, key);
    table->count += !slot->value;
    *slot = (struct table_slot){key, value};
}
