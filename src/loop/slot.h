/*
 * Threads that speak HTTP are numbered: the workers from 0, then the control thread. A shared object keeps an
 * array with an element for each, which only that thread writes.
 */
#pragma once

#include <stddef.h>

/* Set once, before any thread starts or any config is compiled. */
extern size_t worker_count;

enum { MOST_WORKERS = 1024 };

extern _Thread_local size_t thread_slot;

static inline size_t slot_count(void)
{
    return worker_count + 1;
}
