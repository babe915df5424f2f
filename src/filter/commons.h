/*
 * What the filters of one config have in common, and what they carry over from the last: rate-limit buckets,
 * key sets, caches. Built while compiling, off the workers.
 */
#pragma once

#include "base/table.h"

/* Something that works in the background, on the control thread, while its config is being served. */
struct resident {
    void (*start)(struct resident *resident); /* before any request sees the config */
    void (*stop)(struct resident *resident);  /* after the next config's residents have started */
    struct resident *next;
};

struct commons {
    struct table things;
    const struct commons *previous; /* of the config being served, or NULL; valid only while compiling */
    struct resident *residents;
};

/* Start each key with the feature's name. NULL if there is none. */
static inline void *commons_find(const struct commons *commons, const char *key)
{
    return commons ? table_get(&commons->things, slice_from(key)) : NULL;
}

/* The key is kept. A thing found in `previous` must first be held, with its release left to arena_defer. */
static inline void commons_add(struct commons *commons, struct arena *arena, const char *key, void *thing)
{
    table_put(&commons->things, arena, slice_from(key), thing);
}

static inline void commons_add_resident(struct commons *commons, struct resident *resident)
{
    resident->next = commons->residents;
    commons->residents = resident;
}
