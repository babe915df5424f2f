/*
 * A line passes through three states in its worker's ring:
 *
 *     gathering  A worker has copied it in and moved `added` past it. The writer sleeps.
 *     due        A batch has gathered or the delay has passed, and the worker has woken the writer.
 *     written    The writer has been through every ring and moved `written`, which frees the room. What the
 *                file would not take is counted as lost.
 *
 * A close of the file, or a stop, takes effect after one more such pass.
 */
#include "loop/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/thread.h"
#include "loop/thread_index.h"
#include "loop/timer.h"

enum { RING_BYTES = 1 << 20, BATCH_BYTES = 128 * 1024, DELAY_MS = 50 };

/* Positions count bytes since the start, and wrap only when they index `bytes`. */
struct ring {
    _Alignas(CACHE_LINE) _Atomic uint64_t added;
    _Atomic uint64_t lost;
    uint64_t woken_at;
    struct timer timer;
    _Alignas(CACHE_LINE) _Atomic uint64_t written;
    _Alignas(CACHE_LINE) char bytes[RING_BYTES];
};

static struct {
    struct ring *rings;
    int fd;
    pthread_t writer;
    sem_t wake;
    atomic_bool stopping;
    _Atomic uint64_t unwritten_lines;
    bool line_is_cut;
    pthread_mutex_t lock; /* keeps a spool_close_file from undoing a later spool_redirect */
    atomic_bool closing_file;
} spool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void wake_writer(struct timer *timer)
{
    struct ring *ring = CONTAINER_OF(timer, struct ring, timer);

    timer_stop(timer);
    ring->woken_at = atomic_load_explicit(&ring->added, memory_order_relaxed);
    sem_post(&spool.wake);
}

void spool_add(const struct buffer *line)
{
    struct ring *ring = &spool.rings[thread_index()];
    struct slice text = buffer_slice(line);
    uint64_t added = atomic_load_explicit(&ring->added, memory_order_relaxed);
    size_t offset = added % RING_BYTES, first = LESSER(text.length, RING_BYTES - offset);

    if (line->failed ||
        added + text.length - atomic_load_explicit(&ring->written, memory_order_acquire) > RING_BYTES) {
        atomic_fetch_add_explicit(&ring->lost, 1, memory_order_relaxed);
        log_folded(LEVEL_WARN,
                   "the access log cannot keep up and loses lines; see that whatever reads it is running");
        return;
    }
    memcpy(ring->bytes + offset, text.data, first);
    memcpy(ring->bytes, text.data + first, text.length - first);
    atomic_store_explicit(&ring->added, added + text.length, memory_order_release);

    ring->timer.expire = wake_writer;
    if (added - ring->woken_at >= BATCH_BYTES)
        wake_writer(&ring->timer);
    else if (!timer_is_running(&ring->timer))
        timer_start(&ring->timer, DELAY_MS);
}

/* After a failure the rest is counted as lost. */
static bool write_piece(struct slice piece, size_t done, bool working)
{
    done += working ? file_write(spool.fd, slice_skip(piece, done)) : 0;
    if (done)
        spool.line_is_cut = piece.data[done - 1] != '\n';
    if (done == piece.length)
        return working;
    if (working)
        log_folded(LEVEL_ERROR, "cannot write the access log: %s", error_text(errno));
    for (; done < piece.length; done++)
        spool.unwritten_lines += piece.data[done] == '\n';
    return false;
}

static void write_ring(struct ring *ring)
{
    uint64_t written = atomic_load_explicit(&ring->written, memory_order_relaxed);
    uint64_t added = atomic_load_explicit(&ring->added, memory_order_acquire);
    size_t offset = written % RING_BYTES, length = added - written,
           first = LESSER(length, RING_BYTES - offset);

    if (!length)
        return;
    /* What a full disk cut short must not run into the next line. */
    if (spool.line_is_cut)
        spool.line_is_cut = !file_write(spool.fd, SLICE("\n"));

    /* In one call, so that neither a rotation nor another process comes between the halves of a line. */
    struct iovec halves[] = {{ring->bytes + offset, first}, {ring->bytes, length - first}};
    ssize_t count = spool.line_is_cut ? 0 : writev(spool.fd, halves, COUNT_OF(halves));
    size_t done = count > 0 ? (size_t)count : 0, done_first = LESSER(done, first);
    bool working = write_piece((struct slice){ring->bytes + offset, first}, done_first, !spool.line_is_cut);
    write_piece((struct slice){ring->bytes, length - first}, done - done_first, working);
    atomic_store_explicit(&ring->written, added, memory_order_release);
}

/* The descriptor keeps its number, so that spool_redirect cannot fail. */
static void close_file(void)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    pthread_mutex_lock(&spool.lock);
    if (atomic_exchange(&spool.closing_file, false) && nowhere >= 0)
        dup3(nowhere, spool.fd, O_CLOEXEC);
    pthread_mutex_unlock(&spool.lock);
    file_close(nowhere);
}

static void *run_writer(void *unused)
{
    for (bool last = false; !last;) {
        sem_wait(&spool.wake);
        last = spool.stopping;
        bool closing_file = spool.closing_file;
        for (size_t i = 0; i < worker_count; i++)
            write_ring(&spool.rings[i]);
        if (closing_file)
            close_file();
    }
    return unused;
}

bool spool_start(void)
{
    /* Pages that no line has touched cost nothing. */
    spool.rings = mmap(NULL, worker_count * sizeof *spool.rings, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    spool.fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    sem_init(&spool.wake, 0, 0);
    return spool.rings != MAP_FAILED && spool.fd >= 0 &&
           thread_start(&spool.writer, "access log", run_writer, NULL);
}

void spool_stop(void)
{
    spool.stopping = true;
    sem_post(&spool.wake);
    thread_join_within(spool.writer, 2);
}

void spool_redirect(int fd)
{
    pthread_mutex_lock(&spool.lock);
    spool.closing_file = false;
    dup3(fd, spool.fd, O_CLOEXEC);
    pthread_mutex_unlock(&spool.lock);
}

void spool_close_file(void)
{
    spool.closing_file = true;
    sem_post(&spool.wake);
}

uint64_t spool_lost_lines(void)
{
    uint64_t lost = spool.unwritten_lines;

    for (size_t i = 0; i < worker_count; i++)
        lost += atomic_load_explicit(&spool.rings[i].lost, memory_order_relaxed);
    return lost;
}
