/*
 * How moving many bytes draws on the turn's budget. A mover that is woken always gets to move one piece, and
 * pays afterwards by waiting in line. So it neither loses a chance that its receiver has just offered, nor
 * looks silent to whoever keeps its time.
 */
#pragma once

#include "net/connection.h"

/* Fewer cost about what any request does, so they never wait. */
enum { BULK_LEAST_BYTES = 16 * 1024 };

/* Each is the number of bytes that cost as much as one that is copied. */
enum bulk_way { BULK_COPIED = 1, BULK_SPLICED = 4 };

static inline enum bulk_way bulk_way_into(const struct connection *sink)
{
    return sink->transport ? BULK_COPIED : BULK_SPLICED;
}

/* The most to move in one call. */
static inline size_t bulk_piece_bytes(enum bulk_way way)
{
    return GREATER(task_budget(WORK_LONG), (size_t)CONNECTION_WINDOW) * way;
}

static inline void bulk_spend(uint64_t bytes, enum bulk_way way)
{
    task_spend(bytes / way);
}

/* Whether a task that has moved so many since it was woken may move no more in this turn. */
static inline bool bulk_must_stop(uint64_t moved_bytes)
{
    return UNLIKELY(moved_bytes >= BULK_LEAST_BYTES) && !task_budget(WORK_LONG);
}

/* For one that has more to come. While others wait, it gets larger pieces by being called than woken. */
static inline void bulk_await_more(struct task *task, uint64_t moved_bytes)
{
    if (UNLIKELY(moved_bytes >= BULK_LEAST_BYTES) && (!task_budget(WORK_LONG) || !task_line_is_empty()))
        task_line_up(task);
}
