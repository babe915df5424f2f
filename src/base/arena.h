/*
 * Memory that lives and dies together: a config, and all that is compiled from it. One thread at a time.
 *
 * Allocation never returns NULL. When memory runs out it leaves through the enclosing arena_try, so code that
 * builds into an arena hands whatever else it holds to arena_defer first. Without an arena_try it aborts.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "base/macros.h"
#include "base/slice.h"

/* Zeroed, it is empty. */
struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *next;
    size_t room, total_bytes;
    jmp_buf *escape;
};

/* Zeroed and aligned for `type`. */
#define ARENA_NEW(arena, type) ARENA_ARRAY(arena, type, 1)
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type), _Alignof(type)))

void *arena_alloc(struct arena *arena, size_t count, size_t size, size_t alignment)
    __attribute__((returns_nonnull));

/* Both end the string with a NUL. */
char *arena_copy(struct arena *arena, struct slice text);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Has arena_free call release(resource), latest first, and returns the resource. A NULL resource counts as
 * memory running out, so a constructor can be wrapped: `key = arena_defer(arena, key_free, key_new())`.
 */
void *arena_defer(struct arena *arena, void (*release)(void *), void *resource)
    __attribute__((returns_nonnull));

/* Calls build(context). False if memory ran out on the way; the arena is then good only for arena_free. */
bool arena_try(struct arena *arena, void (*build)(void *), void *context);

/* Reports that memory ran out. */
_Noreturn void arena_give_up(struct arena *arena);

void arena_free(struct arena *arena);
