/*
 * A bounded queue of bytes, with its two ends in memory and its middle in an unlinked temporary file. Helper
 * threads do all the file's I/O, and the owner is woken after each piece.
 */
#pragma once

#include "base/slice.h"
#include "loop/task.h"

enum backlog_health {
    BACKLOG_SOUND,
    BACKLOG_CRAMPED, /* the file takes no more; nothing was lost, and memory still serves */
    BACKLOG_BROKEN,  /* bytes were lost */
};

struct backlog;

/* `key` is the setting that the error log blames. NULL if memory ran out. */
struct backlog *backlog_create(uint64_t limit_bytes, const char *key, struct task *owner);

/* The owner is not woken again. NULL is ignored. */
void backlog_free(struct backlog *backlog);

/* How much it took. None means that it is at its limit, busy or not sound. */
size_t backlog_append(struct backlog *backlog, struct slice data);

/* The oldest bytes, valid until the next call. Empty if there are none, or while they are being fetched. */
struct slice backlog_peek(struct backlog *backlog);
void backlog_consume(struct backlog *backlog, size_t count);

uint64_t backlog_length(const struct backlog *backlog);
bool backlog_is_full(const struct backlog *backlog);
enum backlog_health backlog_health(const struct backlog *backlog);
