#include "filter/backlog.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/memory.h"
#include "loop/helper.h"

enum { PIECE_BYTES = 64 * 1024 };

/* A backlog has one job at a time, so the requests under way bound the queue. */
static CREW(crew, "backlog", 4, SIZE_MAX);

/* In the order of age: `front`, the file, a `piece` being written, `back`. */
struct backlog {
    struct task *owner; /* NULL once freed */
    const char *key;
    struct buffer front, back;
    uint64_t length, limit;
    enum backlog_health health;
    bool busy;

    /* The helper's while busy. The file is a ring of `limit` bytes. */
    struct job job;
    struct buffer piece;
    uint64_t file_start, file_length;
    int fd, error;
};

static const char *temporary_folder(void)
{
    const char *folder = secure_getenv("TMPDIR");

    return folder && *folder ? folder : "/tmp";
}

static int open_temporary_file(void)
{
    char path[PATH_MAX];
    int fd = open(temporary_folder(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);

    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    snprintf(path, sizeof path, "%s/headrace-XXXXXX", temporary_folder());
    if ((fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    return fd;
}

/* Moves the whole piece. Returns an errno, or 0. */
static int transfer(const struct backlog *backlog, uint64_t position, bool writing)
{
    char *at = backlog->piece.data + backlog->piece.start;

    for (size_t left = buffer_length(&backlog->piece); left;) {
        uint64_t offset = position % backlog->limit;
        size_t most = LESSER(left, backlog->limit - offset);
        ssize_t count = writing ? pwrite(backlog->fd, at, most, (off_t)offset)
                                : pread(backlog->fd, at, most, (off_t)offset);

        if (count <= 0)
            return count ? errno : EIO;
        at += count;
        position += (size_t)count;
        left -= (size_t)count;
    }
    return 0;
}

static void write_piece(struct job *job)
{
    struct backlog *backlog = CONTAINER_OF(job, struct backlog, job);

    if (backlog->fd < 0)
        backlog->fd = open_temporary_file();
    backlog->error =
        backlog->fd < 0 ? errno : transfer(backlog, backlog->file_start + backlog->file_length, true);
}

static void read_piece(struct job *job)
{
    struct backlog *backlog = CONTAINER_OF(job, struct backlog, job);

    backlog->error = transfer(backlog, backlog->file_start, false);
}

static void close_file(struct job *job)
{
    struct backlog *backlog = CONTAINER_OF(job, struct backlog, job);

    close(backlog->fd);
    backlog->fd = -1;
}

static void complain(struct backlog *backlog, enum backlog_health health, const char *verb)
{
    backlog->health = GREATER(backlog->health, health);
    log_folded(LEVEL_ERROR, "%s: cannot %s a temporary file in %s: %s; make room there, or set TMPDIR",
               backlog->key, verb, temporary_folder(), error_text(backlog->error));
}

static void settle_write(struct backlog *backlog)
{
    if (!backlog->error) {
        backlog->file_length += buffer_length(&backlog->piece);
        buffer_clear(&backlog->piece);
        return;
    }
    buffer_append(&backlog->piece, buffer_slice(&backlog->back));
    buffer_clear(&backlog->back);
    backlog->back = backlog->piece;
    backlog->piece = (struct buffer){0};
    complain(backlog, backlog->back.failed ? BACKLOG_BROKEN : BACKLOG_CRAMPED, "write");
}

static void settle_read(struct backlog *backlog)
{
    if (backlog->error) {
        complain(backlog, BACKLOG_BROKEN, "read");
        return;
    }
    backlog->front = backlog->piece;
    backlog->piece = (struct buffer){0};
    backlog->file_length -= buffer_length(&backlog->front);
    backlog->file_start = backlog->file_length ? backlog->file_start + buffer_length(&backlog->front) : 0;
}

static void on_done(struct message *message)
{
    struct backlog *backlog = CONTAINER_OF(message, struct backlog, job.done);

    backlog->busy = false;
    if (!backlog->owner) {
        backlog_free(backlog);
        return;
    }
    if (backlog->job.work == write_piece)
        settle_write(backlog);
    else
        settle_read(backlog);
    task_wake(backlog->owner);
}

static bool submit(struct backlog *backlog, void (*work)(struct job *job))
{
    backlog->job.work = work;
    backlog->busy = crew_submit(&crew, &backlog->job);
    if (!backlog->busy)
        backlog->error = EAGAIN;
    return backlog->busy;
}

struct backlog *backlog_create(uint64_t limit_bytes, const char *key, struct task *owner)
{
    struct backlog *backlog = memory_take(sizeof *backlog);

    if (backlog)
        *backlog = (struct backlog){
            .owner = owner, .key = key, .limit = limit_bytes, .job.done.deliver = on_done, .fd = -1};
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    if (!backlog)
        return;
    backlog->owner = NULL;
    /* Closing gives the file's blocks back, which can take long. */
    if (backlog->busy || (backlog->fd >= 0 && submit(backlog, close_file)))
        return;
    if (backlog->fd >= 0)
        close_file(&backlog->job);
    buffer_clear(&backlog->front);
    buffer_clear(&backlog->piece);
    buffer_clear(&backlog->back);
    memory_give(backlog, sizeof *backlog);
}

static void spill(struct backlog *backlog)
{
    backlog->piece = backlog->back;
    backlog->back = (struct buffer){0};
    if (!submit(backlog, write_piece))
        settle_write(backlog);
}

size_t backlog_append(struct backlog *backlog, struct slice data)
{
    if (backlog_is_full(backlog))
        return 0;
    if (buffer_length(&backlog->back) == PIECE_BYTES && !backlog->busy && backlog->health == BACKLOG_SOUND)
        spill(backlog);
    if (buffer_length(&backlog->back) >= PIECE_BYTES)
        return 0;
    data = slice_take(data,
                      LESSER(PIECE_BYTES - buffer_length(&backlog->back), backlog->limit - backlog->length));
    buffer_append(&backlog->back, data);
    if (backlog->back.failed) {
        backlog->health = BACKLOG_BROKEN;
        return 0;
    }
    backlog->length += data.length;
    return data.length;
}

static void fetch(struct backlog *backlog)
{
    size_t count = LESSER(backlog->file_length, (uint64_t)PIECE_BYTES);

    if (!buffer_reserve(&backlog->piece, count)) {
        backlog->health = BACKLOG_BROKEN;
        return;
    }
    buffer_commit(&backlog->piece, count);
    if (!submit(backlog, read_piece))
        settle_read(backlog);
}

struct slice backlog_peek(struct backlog *backlog)
{
    if (buffer_length(&backlog->front) || backlog->busy || backlog->health == BACKLOG_BROKEN)
        return buffer_slice(&backlog->front);
    if (backlog->file_length) {
        fetch(backlog);
    } else {
        backlog->front = backlog->back;
        backlog->back = (struct buffer){0};
    }
    return buffer_slice(&backlog->front);
}

void backlog_consume(struct backlog *backlog, size_t count)
{
    buffer_consume(&backlog->front, count);
    backlog->length -= count;
}

uint64_t backlog_length(const struct backlog *backlog)
{
    return backlog->length;
}

bool backlog_is_full(const struct backlog *backlog)
{
    return backlog->length == backlog->limit;
}

enum backlog_health backlog_health(const struct backlog *backlog)
{
    return backlog->health;
}
