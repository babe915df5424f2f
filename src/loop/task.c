/*
 * A task is on at most one queue, and stays on the first that it was put on until it runs:
 *
 *     woken     These run first, with those that they wake.
 *     deferred  These run next. What they wake waits for the next turn.
 *     yielded   These join the woken at the end of the turn.
 */
#include "loop/task.h"

#include "base/context.h"

struct queues {
    struct list woken, deferred, yielded;
};

static void start(void);
CONTEXT_SLOT(struct queues, own_queues, .start = start)

static void start(void)
{
    list_init(&own_queues()->woken);
    list_init(&own_queues()->deferred);
    list_init(&own_queues()->yielded);
}

static void enqueue(struct list *queue, struct task *task)
{
    if (!list_is_linked(&task->link))
        list_append(queue, &task->link);
}

void task_wake(struct task *task)
{
    enqueue(&own_queues()->woken, task);
}

void task_defer(struct task *task)
{
    enqueue(&own_queues()->deferred, task);
}

void task_yield(struct task *task)
{
    enqueue(&own_queues()->yielded, task);
}

static void run_all(struct list *queue)
{
    for (struct list *link; (link = list_shift(queue));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
}

bool tasks_run(void)
{
    run_all(&own_queues()->woken);
    run_all(&own_queues()->deferred);
    list_splice(&own_queues()->woken, &own_queues()->yielded);
    return !list_is_empty(&own_queues()->woken);
}
