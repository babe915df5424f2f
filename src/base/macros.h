/* The few macros that every module uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* Data that different threads write stays this far apart. */
#define CACHE_LINE 64

/* A limit or a timeout that is switched off. It compares above every real value. */
#define UNLIMITED UINT64_MAX

/* For our own mistakes only, and on in every build. Nothing that a peer does may reach one. */
#define ASSERT(condition) \
    (UNLIKELY(!(condition)) ? assertion_failed(#condition, __FILE__, __LINE__) : (void)0)
#define UNREACHABLE() assertion_failed("unreachable", __FILE__, __LINE__)

_Noreturn void assertion_failed(const char *condition, const char *file, int line) __attribute__((cold));
