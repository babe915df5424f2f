#include "http2/allocator.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/memory.h"
#include "base/realloc_blocking.h"

/* nghttp2 does not say how large a block was, so a word in front of it does. It needs no wider alignment. */
struct prefix {
    _Alignas(8) uint32_t size;
    bool from_malloc;
};

static void *take(size_t size, void *unused)
{
    struct prefix *block = size < UINT32_MAX ? memory_take(sizeof *block + size) : NULL;

    (void)unused;
    if (!block)
        return NULL;
    *block = (struct prefix){.size = (uint32_t)size};
    return block + 1;
}

static void *take_blocking(size_t size)
{
    struct prefix *block = realloc_blocking(NULL, sizeof *block + size);

    *block = (struct prefix){(uint32_t)size, true};
    return block + 1;
}

static struct prefix *prefix_of(void *memory)
{
    return (struct prefix *)memory - 1;
}

static void give(void *memory, void *unused)
{
    (void)unused;
    if (memory && prefix_of(memory)->from_malloc)
        free(prefix_of(memory));
    else if (memory)
        memory_give(prefix_of(memory), sizeof(struct prefix) + prefix_of(memory)->size);
}

static void *take_zeroed(size_t count, size_t size, void *unused)
{
    size_t total;
    void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : take(total, unused);

    return memory ? memset(memory, 0, total) : NULL;
}

/* Where its queue of streams cannot grow, nghttp2 1.52 frees a frame twice. */
static void *resize(void *old, size_t size, void *unused)
{
    void *memory = take(size, unused);

    if (!memory && size < UINT32_MAX)
        memory = take_blocking(size);
    if (memory && old) {
        memcpy(memory, old, LESSER(size, prefix_of(old)->size));
        give(old, unused);
    }
    return memory;
}

nghttp2_mem http2_allocator(void)
{
    return (nghttp2_mem){.malloc = take, .free = give, .calloc = take_zeroed, .realloc = resize};
}
