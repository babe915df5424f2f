#include "base/memory.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/context.h"
#include "base/heap.h"
#include "base/macros.h"

/* Reuse would hide a use after free from AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__) || defined(HEADRACE_NO_FREE_LISTS)
#define CACHING false
#else
#define CACHING true
#endif

/* Small classes step by 16 and end in 8, as glibc's chunks do. Larger ones take eight steps to double. */
enum {
    SMALL_STEP = 16,
    SMALL_CLASSES = 32,
    SMALL_LIMIT = SMALL_CLASSES * SMALL_STEP - 8,
    FIRST_LARGE_SHIFT = 9,
    LAST_LARGE_SHIFT = 17,
    STEP_BITS = 3,
    STEPS = 1 << STEP_BITS,
    LARGE_LIMIT = 1 << LAST_LARGE_SHIFT,
    CLASSES = SMALL_CLASSES + (LAST_LARGE_SHIFT - FIRST_LARGE_SHIFT) * STEPS,
};

struct free_block {
    struct free_block *next;
};

struct free_list {
    struct free_block *top;
    uint32_t count;
    uint32_t untouched; /* the lowest count since the last trim */
};

CONTEXT_SLOT(struct free_list[CLASSES], own_lists, .stop = memory_drop_cache, .stage = STOP_MEMORY)

static struct free_list *list_of(size_t kind)
{
    return &(*own_lists())[kind];
}

static size_t class_of(size_t size)
{
    if (size <= SMALL_LIMIT)
        return (size + 7) / SMALL_STEP;
    size_t last = GREATER(size - 1, (size_t)1 << FIRST_LARGE_SHIFT);
    size_t shift = 63 - (size_t)__builtin_clzl(last);
    return SMALL_CLASSES + (shift - FIRST_LARGE_SHIFT) * STEPS + (last >> (shift - STEP_BITS)) % STEPS;
}

static size_t size_of(size_t kind)
{
    if (kind < SMALL_CLASSES)
        return kind * SMALL_STEP + 8;
    kind -= SMALL_CLASSES;
    return (STEPS + 1 + kind % STEPS) << (FIRST_LARGE_SHIFT - STEP_BITS + kind / STEPS);
}

size_t memory_round(size_t size)
{
    return CACHING && size <= LARGE_LIMIT ? size_of(class_of(size)) : size;
}

static void *pop(struct free_list *list)
{
    struct free_block *block = list->top;

    list->top = block->next;
    /* The next pop has to read that block, which a turn's system calls have mostly driven from the cache. */
    __builtin_prefetch(list->top, 1);
    if (--list->count < list->untouched)
        list->untouched = list->count;
    return block;
}

static void *allocate(size_t size)
{
    void *block = malloc(size);

    if (block)
        heap_note_use((int64_t)size);
    return block;
}

void *memory_take(size_t size)
{
    void *block = NULL;

    if (CACHING && size <= LARGE_LIMIT) {
        size_t kind = class_of(size);
        size = size_of(kind);
        if (list_of(kind)->top)
            block = pop(list_of(kind));
    }
    if (UNLIKELY(!block) && !(block = allocate(size)))
        return NULL;
    budget_charge((int64_t)size);
    return block;
}

void memory_give(void *block, size_t size)
{
    if (!block)
        return;
    if (!CACHING || size > LARGE_LIMIT) {
        budget_charge(-(int64_t)size);
        heap_note_use(-(int64_t)size);
        free(block);
        return;
    }
    size_t kind = class_of(size);
    struct free_block *top = block;
    top->next = list_of(kind)->top;
    list_of(kind)->top = top;
    list_of(kind)->count++;
    budget_charge(-(int64_t)size_of(kind));
}

static void free_top(size_t kind)
{
    free(pop(list_of(kind)));
    heap_note_unneeded(size_of(kind));
}

bool memory_trim_some(size_t most_blocks)
{
    for (size_t kind = 0; kind < CLASSES; kind++) {
        for (struct free_list *list = list_of(kind); list->untouched; free_top(kind)) {
            if (!most_blocks--)
                return false;
            list->untouched--;
        }
    }
    return true;
}

size_t memory_trim(void)
{
    size_t cached = 0;

    memory_trim_some(SIZE_MAX);
    for (size_t kind = 0; kind < CLASSES; kind++) {
        list_of(kind)->untouched = list_of(kind)->count;
        cached += list_of(kind)->count * size_of(kind);
    }
    return cached;
}

void memory_drop_cache(void)
{
    for (size_t kind = 0; kind < CLASSES; kind++)
        while (list_of(kind)->top)
            free_top(kind);
    budget_report();
}
