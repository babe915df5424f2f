#include "loop/task.h"

static _Thread_local struct list woken, deferred, yielded;

void tasks_init(void)
{
    list_init(&woken);
    list_init(&deferred);
    list_init(&yielded);
}

static void enqueue(struct list *queue, struct task *task)
{
    if (!list_is_linked(&task->link))
        list_append(queue, &task->link);
}

void task_wake(struct task *task)
{
    enqueue(&woken, task);
}

void task_defer(struct task *task)
{
    enqueue(&deferred, task);
}

void task_yield(struct task *task)
{
    enqueue(&yielded, task);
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
    run_all(&woken);
    run_all(&deferred);
    list_splice(&woken, &yielded);
    return !list_is_empty(&woken);
}
