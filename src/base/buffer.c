#include "base/buffer.h"

#include <stdio.h>

#include "base/memory.h"

enum { SMALLEST = 200, LARGEST = 1 << 30, TOLERATED_SLACK = 2048 };

static bool relocate(struct buffer *buffer, size_t capacity)
{
    size_t length = buffer_length(buffer);
    capacity = memory_round(capacity);
    char *data = memory_take(capacity);

    if (!data)
        return false;
    if (buffer->data)
        memcpy(data, buffer->data + buffer->start, length);
    memory_give(buffer->data, buffer->capacity);
    *buffer = (struct buffer){data, 0, (uint32_t)length, (uint32_t)capacity, buffer->failed};
    return true;
}

bool buffer_grow(struct buffer *buffer, size_t room)
{
    size_t length = buffer_length(buffer);

    /* Sliding no more than was consumed keeps the cost of all moves linear. */
    if (buffer->data && length <= buffer->start && room <= buffer->capacity - length) {
        memcpy(buffer->data, buffer->data + buffer->start, length);
        buffer->start = 0;
        buffer->end = (uint32_t)length;
        return true;
    }
    size_t capacity = length + GREATER(room, length);
    if (room < LARGEST && length < LARGEST && relocate(buffer, GREATER(capacity, (size_t)SMALLEST)))
        return true;
    buffer->failed = true;
    return false;
}

struct slice number_format(char *end, uint64_t number, unsigned base)
{
    char *start = end;

    do
        *--start = "0123456789abcdef"[number % base];
    while (number /= base);
    return slice_between(start, end);
}

void buffer_append_number(struct buffer *buffer, uint64_t number)
{
    char digits[NUMBER_DIGITS];
    buffer_append(buffer, number_format(digits + sizeof digits, number, 10));
}

void buffer_append_little_endian(struct buffer *buffer, uint64_t number, size_t bytes)
{
    for (; bytes > 0; bytes--, number >>= 8)
        buffer_append_byte(buffer, (char)number);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    size_t room = 1;
    char *end;

    while ((end = buffer_reserve(buffer, room))) {
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(end, buffer_room(buffer), format, copy);
        va_end(copy);
        if (length < 0) {
            buffer->failed = true;
            return;
        }
        if ((size_t)length < buffer_room(buffer)) {
            buffer_commit(buffer, (size_t)length);
            return;
        }
        room = (size_t)length + 1;
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

const char *buffer_string(struct buffer *buffer)
{
    char *end = buffer_reserve(buffer, 1);

    if (!end)
        return "";
    *end = '\0';
    return buffer->data + buffer->start;
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    ASSERT(count <= buffer_length(buffer));
    buffer->start += (uint32_t)count;
    if (buffer->start == buffer->end) {
        memory_give(buffer->data, buffer->capacity);
        *buffer = (struct buffer){.failed = buffer->failed};
    }
}

void buffer_shrink(struct buffer *buffer)
{
    size_t length = buffer_length(buffer);

    if (buffer->capacity > 4 * length + TOLERATED_SLACK)
        relocate(buffer, 2 * length + TOLERATED_SLACK / 2);
}

void buffer_clear(struct buffer *buffer)
{
    memory_give(buffer->data, buffer->capacity);
    *buffer = (struct buffer){0};
}
