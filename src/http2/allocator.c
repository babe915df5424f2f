#include "http2/allocator.h"

#include <string.h>

#include "base/macros.h"
#include "base/memory.h"

/* nghttp2 does not say how large a block was, so a word in front of it does. It needs no wider alignment. */
static void *take(size_t size, void *unused)
{
    size_t *block = size < UINT32_MAX ? memory_take(sizeof *block + size) : NULL;

    (void)unused;
    if (!block)
        return NULL;
    *block = size;
    return block + 1;
}

static size_t size_of(const void *memory)
{
    return ((const size_t *)memory)[-1];
}

static void give(void *memory, void *unused)
{
    (void)unused;
    if (memory)
        memory_give((size_t *)memory - 1, sizeof(size_t) + size_of(memory));
}

static void *take_zeroed(size_t count, size_t size, void *unused)
{
    size_t total;
    void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : take(total, unused);

    return memory ? memset(memory, 0, total) : NULL;
}

static void *resize(void *old, size_t size, void *unused)
{
    void *memory = take(size, unused);

    if (memory && old) {
        memcpy(memory, old, LESSER(size, size_of(old)));
        give(old, unused);
    }
    return memory;
}

nghttp2_mem http2_allocator(void)
{
    return (nghttp2_mem){.malloc = take, .free = give, .calloc = take_zeroed, .realloc = resize};
}
