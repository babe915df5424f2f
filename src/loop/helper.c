#include "loop/helper.h"

#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"

static struct crew *_Atomic started_crews;

static struct job *next_job(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->idle++;
    while (!crew->queued && !crew->stopping)
        pthread_cond_wait(&crew->changed, &crew->lock);
    crew->idle--;

    struct list *link = list_shift(&crew->queue);
    crew->queued -= link != NULL;
    pthread_mutex_unlock(&crew->lock);
    return link ? CONTAINER_OF(link, struct job, link) : NULL;
}

static void *run_helper(void *crew)
{
    cpu_set_t cpus;

    /* Started by a pinned worker, a helper would compete with it for its one CPU. */
    if (sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0)
        sched_setaffinity(0, sizeof cpus, &cpus);
    for (struct job *job; (job = next_job(crew));) {
        job->work(job);
        memory_drop_cache();
        loop_post(job->home, &job->done);
    }
    return NULL;
}

static void add_thread(struct crew *crew)
{
    ASSERT(crew->most_threads <= CREW_MOST_THREADS);
    if (!thread_start(&crew->threads[crew->thread_count], crew->name, run_helper, crew))
        return;
    if (crew->thread_count++ == 0)
        crew->next = atomic_exchange(&started_crews, crew);
}

bool crew_submit(struct crew *crew, struct job *job)
{
    job->home = loop_current();
    pthread_mutex_lock(&crew->lock);
    if (crew->queued >= crew->idle && crew->thread_count < crew->most_threads && !crew->stopping)
        add_thread(crew);

    bool accepted = crew->thread_count > 0 && crew->queued < crew->most_queued && !crew->stopping;
    if (accepted) {
        list_append(&crew->queue, &job->link);
        crew->queued++;
    }
    pthread_mutex_unlock(&crew->lock);
    if (accepted)
        pthread_cond_signal(&crew->changed);
    return accepted;
}

bool crews_stop(void)
{
    bool all_ended = true;

    for (struct crew *crew = atomic_exchange(&started_crews, NULL), *next; crew; crew = next) {
        pthread_mutex_lock(&crew->lock);
        crew->stopping = true;
        next = crew->next;
        pthread_cond_broadcast(&crew->changed);
        pthread_mutex_unlock(&crew->lock);
        for (size_t i = 0; i < crew->thread_count; i++)
            all_ended = all_ended && thread_join_within(crew->threads[i], 5);
    }
    return all_ended;
}
