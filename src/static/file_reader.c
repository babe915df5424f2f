/*
 * A reader has at most one job with a helper thread:
 *
 *     IDLE     none; what the last one brought is being sent
 *     WARMING  the next part is being brought into the page cache, to leave by sendfile
 *     READING  the next piece is being read, to be copied
 *     CLOSING  it has been released, and goes once the file is closed
 *     FAILED   the file could not be read, or has shrunk or changed
 */
#include "static/file_reader.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "loop/clock.h"
#include "loop/task.h"
#include "loop/thread_pool.h"

enum { PIECE_BYTES = 64 << 10, WARM_BYTES = 2 << 20 };

/* While a slow client reads, the kernel may drop the pages that were brought in for it. */
enum { WARM_FOR_MS = 1000 };

/* Each open file has one job at most, so their bound is the queue's, and no body is cut for want of room. */
static THREAD_POOL(readers, "file-bodies", THREAD_POOL_MOST_THREADS, SIZE_MAX);

enum reader_state { READER_IDLE, READER_WARMING, READER_READING, READER_CLOSING, READER_FAILED };

/* While the job is out, the worker writes nothing but `owner`. */
struct file_reader {
    struct job job;
    struct task *owner; /* NULL once released */
    enum reader_state state;
    struct stream_file file;
    uint64_t remaining, warmed_ms;
    bool only_copies;
    char *piece;
    struct slice unsent; /* of the piece */

    uint64_t size;
    struct timespec modified;
    ssize_t result;
};

/* A file that has only grown, as a log does, still holds what was promised. */
static bool is_intact(const struct file_reader *reader)
{
    struct stat now;

    if (fstat(reader->file.fd, &now) < 0 || (uint64_t)now.st_size < reader->size)
        return false;
    return (uint64_t)now.st_size > reader->size ||
           (now.st_mtim.tv_sec == reader->modified.tv_sec && now.st_mtim.tv_nsec == reader->modified.tv_nsec);
}

/* Unlike readahead, this returns only when the pages are there; unlike read, it copies nothing. */
static ssize_t warm(const struct file_reader *reader)
{
    int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    off_t offset = (off_t)reader->file.offset;
    ssize_t count =
        sink < 0 ? -1 : sendfile(sink, reader->file.fd, &offset, LESSER(reader->remaining, WARM_BYTES));

    file_close(sink);
    return count;
}

static void work(struct job *job)
{
    struct file_reader *reader = CONTAINER_OF(job, struct file_reader, job);

    if (reader->state == READER_CLOSING) {
        document_close_file(reader->file.fd);
        return;
    }
    reader->result = reader->state == READER_WARMING
                         ? warm(reader)
                         : pread(reader->file.fd, reader->piece, LESSER(reader->remaining, PIECE_BYTES),
                                 (off_t)reader->file.offset);
    if (!is_intact(reader))
        reader->result = -1;
}

static bool submit(struct file_reader *reader, enum reader_state state)
{
    reader->state = state;
    return thread_pool_submit(&readers, &reader->job);
}

static void destroy(struct file_reader *reader)
{
    memory_give(reader->piece, PIECE_BYTES);
    memory_give(reader, sizeof *reader);
}

/* The last close of a deleted file waits while its blocks are freed. */
static void begin_closing(struct file_reader *reader)
{
    if (submit(reader, READER_CLOSING))
        return;
    document_close_file(reader->file.fd);
    destroy(reader);
}

static void take_result(struct file_reader *reader)
{
    bool warmed = reader->state == READER_WARMING;

    reader->state = reader->result > 0 || warmed ? READER_IDLE : READER_FAILED;
    if (reader->result <= 0) {
        reader->only_copies = true;
    } else if (warmed) {
        reader->file.ready = (uint64_t)reader->result;
        reader->warmed_ms = clock_now_ms();
    } else {
        reader->unsent = (struct slice){reader->piece, (size_t)reader->result};
    }
}

static void on_done(struct message *message)
{
    struct file_reader *reader = CONTAINER_OF(message, struct file_reader, job.done);

    if (reader->state == READER_CLOSING) {
        destroy(reader);
    } else if (!reader->owner) {
        begin_closing(reader);
    } else {
        take_result(reader);
        task_wake(reader->owner);
    }
}

static bool fetch_more(struct file_reader *reader)
{
    bool warms = reader->file.wanted;

    reader->file.wanted = false;
    reader->file.ready = 0;
    if (!warms && !reader->piece)
        reader->piece = memory_take(PIECE_BYTES);
    return warms ? submit(reader, READER_WARMING) : reader->piece && submit(reader, READER_READING);
}

enum stream_event file_reader_peek(struct file_reader *reader, struct stream_item *item)
{
    if (reader->unsent.length) {
        item->data = reader->unsent;
        return STREAM_DATA;
    }
    if (!reader->remaining)
        return STREAM_END;
    if (reader->state == READER_IDLE && !fetch_more(reader))
        reader->state = READER_FAILED;
    return reader->state == READER_FAILED ? stream_failure(item, HTTP_ERROR_FILE_UNREADABLE) : STREAM_WAIT;
}

void file_reader_consume(struct file_reader *reader, size_t count)
{
    reader->unsent = slice_skip(reader->unsent, count);
    reader->file.offset += count;
    reader->remaining -= count;
}

bool file_reader_direct_io(struct file_reader *reader, struct stream_direct_io *direct_io)
{
    if (reader->state != READER_IDLE || reader->only_copies || reader->unsent.length || !reader->remaining)
        return false;
    if (clock_now_ms() - reader->warmed_ms > WARM_FOR_MS)
        reader->file.ready = 0;
    *direct_io = (struct stream_direct_io){.remaining = &reader->remaining, .file = &reader->file};
    return true;
}

static struct file_reader *reader_for(int fd)
{
    struct file_reader *reader = memory_take(sizeof *reader);

    if (reader)
        *reader = (struct file_reader){.job = {.done.deliver = on_done, .work = work}, .file.fd = fd};
    return reader;
}

struct file_reader *file_reader_create(int fd, const struct variant *variant, struct byte_range range,
                                       struct task *owner)
{
    struct file_reader *reader = reader_for(fd);

    if (!reader)
        return NULL;
    reader->owner = owner;
    reader->file.offset = range.offset;
    reader->remaining = range.length;
    reader->size = variant->facts.size;
    reader->modified = variant->modified;
    return reader;
}

void file_reader_release(struct file_reader *reader)
{
    reader->owner = NULL;
    if (reader->state == READER_IDLE || reader->state == READER_FAILED)
        begin_closing(reader);
}

void file_reader_discard(int fd)
{
    struct file_reader *reader = fd < 0 ? NULL : reader_for(fd);

    if (reader)
        begin_closing(reader);
    else
        document_close_file(fd);
}
