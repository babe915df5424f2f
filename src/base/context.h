/*
 * All that a thread keeps for itself, in one struct: each worker has one, and so has every other thread. A
 * module declares its part of it once, with what starts and ends it:
 *
 *     CONTEXT_SLOT(struct pipes, own_pipes, .stop = close_idle, .stage = STOP_POOLS)
 *
 * From then on own_pipes() gives the calling thread's `struct pipes`, which starts out zeroed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* For all slots together. Declaring more fails an assertion before main. */
enum { CONTEXT_SLOT_BYTES = 40 * 1024 };

struct context {
    size_t thread_index;     /* see loop/thread_index.h */
    uint64_t now_us, now_ms; /* see loop/clock.h */
    struct loop *loop;       /* NULL on a thread without one */
    _Alignas(max_align_t) unsigned char slots[CONTEXT_SLOT_BYTES];
};

extern _Thread_local struct context this_thread;

/* What one stage gives back, the next frees. Within a stage the order is unknown. */
enum context_stage { STOP_REQUESTS = 1, STOP_WORK, STOP_POOLS, STOP_MEMORY };

struct context_slot {
    size_t size;
    void (*start)(void);      /* optional; a slot that has one is only for threads with a loop */
    void (*stop)(void);       /* optional */
    enum context_stage stage; /* needed with `stop` */
    size_t offset;
    struct context_slot *next;
};

/* Before main. */
void context_declare(struct context_slot *slot);

#define CONTEXT_SLOT(type, name, ...)                                             \
    static struct context_slot name##_slot = {.size = sizeof(type), __VA_ARGS__}; \
    __attribute__((constructor)) static void declare_##name(void)                 \
    {                                                                             \
        context_declare(&name##_slot);                                            \
    }                                                                             \
    static inline __typeof__(type) *name(void)                                    \
    {                                                                             \
        return (void *)(this_thread.slots + name##_slot.offset);                  \
    }

/* For loop_enter. */
void context_start(struct loop *loop);

/* Before the thread ends, and while its loop, if any, has stopped but still exists. */
void context_stop(void);
