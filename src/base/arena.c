#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Blocks double in size, so that a small arena stays small. */
enum { FIRST_BLOCK_BYTES = 512, BLOCK_BYTES = 16 * 1024 };

/* A large one goes on in huge pages, or requests across thousands of routes would keep missing the TLB. */
enum { LARGE_ARENA_BYTES = 1 << 20, HUGE_PAGE_BYTES = 2 << 20 };

struct arena_block {
    struct arena_block *next;
    char bytes[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*release)(void *);
    void *resource;
};

void arena_give_up(struct arena *arena)
{
    ASSERT(arena->escape);
    longjmp(*arena->escape, 1);
}

static size_t padding_for(const char *address, size_t alignment)
{
    return -(uintptr_t)address & (alignment - 1);
}

static struct arena_block *allocate_huge_page(void)
{
    void *page = aligned_alloc(HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);

    if (!page)
        return NULL;
    madvise(page, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return memset(page, 0, HUGE_PAGE_BYTES);
}

static void *carve(struct arena *arena, size_t size, size_t alignment)
{
    if (!arena->next || padding_for(arena->next, alignment) + size > arena->room) {
        size_t usual = LESSER(GREATER(arena->total_bytes, (size_t)FIRST_BLOCK_BYTES), (size_t)BLOCK_BYTES);
        bool huge = arena->total_bytes >= LARGE_ARENA_BYTES && size <= HUGE_PAGE_BYTES / 2;
        bool alone = !huge && size > usual / 4;
        size_t room =
            huge ? HUGE_PAGE_BYTES - sizeof(struct arena_block) : (alone ? size : usual) + alignment;
        struct arena_block *block = huge ? allocate_huge_page() : calloc(1, sizeof *block + room);
        if (!block)
            return NULL;
        block->next = arena->blocks;
        arena->blocks = block;
        arena->total_bytes += room;
        if (alone)
            return block->bytes + padding_for(block->bytes, alignment);
        arena->next = block->bytes;
        arena->room = room;
    }
    size_t padding = padding_for(arena->next, alignment);
    char *start = arena->next + padding;
    arena->next = start + size;
    arena->room -= padding + size;
    return start;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size, size_t alignment)
{
    void *memory = count <= SIZE_MAX / 2 / size ? carve(arena, count * size, alignment) : NULL;

    if (!memory)
        arena_give_up(arena);
    return memory;
}

char *arena_copy(struct arena *arena, struct slice text)
{
    char *copy = ARENA_ARRAY(arena, char, text.length + 1);

    if (text.length)
        memcpy(copy, text.data, text.length);
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        arena_give_up(arena);

    char *text = ARENA_ARRAY(arena, char, (size_t)length + 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_defer(struct arena *arena, void (*release)(void *), void *resource)
{
    if (!resource)
        arena_give_up(arena);

    struct arena_cleanup *cleanup = carve(arena, sizeof *cleanup, _Alignof(struct arena_cleanup));
    if (!cleanup) {
        release(resource);
        arena_give_up(arena);
    }
    *cleanup = (struct arena_cleanup){arena->cleanups, release, resource};
    arena->cleanups = cleanup;
    return resource;
}

bool arena_try(struct arena *arena, void (*build)(void *), void *context)
{
    jmp_buf escape;

    ASSERT(!arena->escape);
    arena->escape = &escape;
    if (setjmp(escape)) {
        arena->escape = NULL;
        return false;
    }
    build(context);
    arena->escape = NULL;
    return true;
}

void arena_free(struct arena *arena)
{
    for (struct arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->resource);
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}
