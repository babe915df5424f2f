/*
 * What the filters of one config have in common, and what they carry over from the last: key sets, password
 * files, address lists. Built while compiling, off the workers.
 */
#pragma once

#include "base/table.h"

/* Something that works in the background, on the control thread, while its config is being served. */
struct background_service {
    void (*start)(struct background_service *service); /* before any request sees the config */
    void (*stop)(struct background_service *service);  /* after the next config's services have started */
    struct background_service *next;
};

struct shared_state {
    struct table things;
    const struct shared_state *previous; /* of the config being served, or NULL; valid only while compiling */
    struct background_service *services;
};

/* Start each key with the feature's name. NULL if there is none. */
static inline void *shared_state_find(const struct shared_state *shared, const char *key)
{
    return shared ? table_get(&shared->things, slice_from(key)) : NULL;
}

/* The key is kept. A thing found in `previous` must first be held, with its release left to arena_defer. */
static inline void shared_state_add(struct shared_state *shared, struct arena *arena, const char *key,
                                    void *thing)
{
    table_put(&shared->things, arena, slice_from(key), thing);
}

static inline void shared_state_add_service(struct shared_state *shared, struct background_service *service)
{
    service->next = shared->services;
    shared->services = service;
}
