/*
 * A growing queue of bytes, for sockets and for building text. Zeroed, it is empty and holds no memory.
 * When memory runs out, appends are dropped and `failed` stays set, so a writer checks once, at the end.
 */
#pragma once

#include <stdarg.h>

#include "base/macros.h"
#include "base/slice.h"

struct buffer {
    char *data;
    uint32_t start, end, capacity;
    bool failed;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Valid until the buffer next changes. */
static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return buffer->data ? (struct slice){buffer->data + buffer->start, buffer_length(buffer)} : SLICE("");
}

/* How much fits after the end without growing. */
static inline size_t buffer_room(const struct buffer *buffer)
{
    return buffer->capacity - buffer->end;
}

bool buffer_grow(struct buffer *buffer, size_t room);

/* Returns the end, with at least `room` bytes behind it, or NULL. Follow with buffer_commit. */
static inline char *buffer_reserve(struct buffer *buffer, size_t room)
{
    if ((buffer_room(buffer) < room || !buffer->data) && !buffer_grow(buffer, room))
        return NULL;
    return buffer->data + buffer->end;
}

static inline void buffer_commit(struct buffer *buffer, size_t count)
{
    ASSERT(count <= buffer_room(buffer));
    buffer->end += (uint32_t)count;
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
    char *end = bytes.length ? buffer_reserve(buffer, bytes.length) : NULL;
    if (!end)
        return;
    memcpy(end, bytes.data, bytes.length);
    buffer->end += (uint32_t)bytes.length;
}

static inline void buffer_append_byte(struct buffer *buffer, char byte)
{
    buffer_append(buffer, (struct slice){&byte, 1});
}

void buffer_append_number(struct buffer *buffer, uint64_t number);
void buffer_append_little_endian(struct buffer *buffer, uint64_t number, size_t bytes);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* The contents with a NUL after them, or "" if memory ran out. */
const char *buffer_string(struct buffer *buffer);

/* Drops bytes from the front. Memory is given back as soon as nothing is left. */
void buffer_consume(struct buffer *buffer, size_t count);

/* Drops all but the first `length` bytes, and keeps the memory. */
static inline void buffer_truncate(struct buffer *buffer, size_t length)
{
    ASSERT(length <= buffer_length(buffer));
    buffer->end = buffer->start + (uint32_t)length;
}

/* Moves a few bytes that will wait for long out of a large block. */
void buffer_shrink(struct buffer *buffer);

/* Back to the zeroed state. */
void buffer_clear(struct buffer *buffer);

/* Writes a number so that it ends at `end`, and returns it. It needs up to NUMBER_DIGITS bytes. */
enum { NUMBER_DIGITS = 20 };
struct slice number_format(char *end, uint64_t number, unsigned base);
