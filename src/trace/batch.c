#include "trace/batch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "loop/thread_index.h"
#include "loop/timer.h"

enum { LONGEST_WAIT_MS = 1000, MOST_SPARES = 4 };

static struct {
    struct loop *control;
    void (*receive)(struct message *message);
    atomic_size_t count; /* in use */
    _Atomic uint64_t dropped_spans;

    /* malloc maps a block of this size afresh, and faulting its pages in would cost more than the encoding.
     */
    pthread_mutex_t lock;
    struct batch *spares[MOST_SPARES];
    size_t spare_count;
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct filling {
    struct batch *batch;
    struct timer timer; /* runs while there is one */
};

static void abandon(void);
CONTEXT_SLOT(struct filling, own_filling, .stop = abandon, .stage = STOP_POOLS)

void batches_start(void (*receive)(struct message *message))
{
    if (shared.control)
        return;
    shared.control = loop_current();
    shared.receive = receive;
}

static struct batch *take_batch(void)
{
    if (shared.count >= worker_count + BATCH_MOST_POSTED)
        return NULL;
    pthread_mutex_lock(&shared.lock);
    struct batch *batch = shared.spare_count ? shared.spares[--shared.spare_count] : NULL;
    pthread_mutex_unlock(&shared.lock);
    if (!batch && !(batch = malloc(sizeof *batch)))
        return NULL;
    shared.count++;
    batch->message = (struct message){.deliver = shared.receive};
    batch->span_count = batch->length = batch->tries = 0;
    return batch;
}

void batch_free(struct batch *batch)
{
    pthread_mutex_lock(&shared.lock);
    bool kept = shared.spare_count < MOST_SPARES;
    if (kept)
        shared.spares[shared.spare_count++] = batch;
    pthread_mutex_unlock(&shared.lock);
    if (!kept)
        free(batch);
    shared.count--;
}

static struct batch *detach_batch(void)
{
    struct batch *batch = own_filling()->batch;

    own_filling()->batch = NULL;
    timer_stop(&own_filling()->timer);
    return batch;
}

static void post(void *unused)
{
    (void)unused;
    if (own_filling()->batch)
        loop_post(shared.control, &detach_batch()->message);
}

static void on_due(struct timer *timer)
{
    post(timer);
}

static void abandon(void)
{
    if (own_filling()->batch)
        batch_free(detach_batch());
}

char *batch_reserve(void)
{
    struct filling *filling = own_filling();

    if (UNLIKELY(!filling->batch)) {
        if (!(filling->batch = take_batch())) {
            shared.dropped_spans++;
            return NULL;
        }
        filling->timer.expire = on_due;
        timer_start(&filling->timer, LONGEST_WAIT_MS);
    }
    return batch_spans(filling->batch) + filling->batch->length;
}

void batch_commit(const char *end)
{
    struct batch *batch = own_filling()->batch;
    size_t length = (size_t)(end - batch_spans(batch));

    ASSERT(length - batch->length <= OTLP_MOST_SPAN_BYTES);
    batch->length = length;
    batch->span_count++;
    if (BATCH_BYTES - length < OTLP_MOST_SPAN_BYTES)
        post(NULL);
}

void batches_collect(void)
{
    for (size_t i = 0; i < worker_count; i++)
        loop_call(worker_loops[i], post, NULL);
}

bool batches_exist(void)
{
    return shared.count;
}

uint64_t batches_dropped_spans(void)
{
    return shared.dropped_spans;
}
