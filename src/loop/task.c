/*
 * A task is on at most one queue, and stays on the first that it was put on until it runs:
 *
 *     woken     These run first, with those that they wake.
 *     deferred  These run next. What they wake waits for the next turn.
 *     line      These have run out of budget. The first few are called next, until they have spent another,
 *               and then what they deferred runs.
 *     yielded   These join the woken at the end of the turn.
 */
#include "loop/task.h"

#include "base/context.h"

/* A call that finds nothing to do still leaves its task free to do a piece of work when it is next woken. */
enum { LEAST_CALL_COST = TASK_BUDGET / 32 };

struct queues {
    struct list woken, deferred, line, yielded;
    size_t spent; /* by the task that is being called, or else by all in this turn */
    bool calling;
};

static void start(void);
CONTEXT_SLOT(struct queues, own_queues, .start = start)

static void start(void)
{
    list_init(&own_queues()->woken);
    list_init(&own_queues()->deferred);
    list_init(&own_queues()->line);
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

size_t task_budget(enum work work)
{
    const struct queues *queues = own_queues();

    if (work == WORK_LONG && !queues->calling && !list_is_empty(&queues->line))
        return 0;
    return TASK_BUDGET - LESSER(queues->spent, (size_t)TASK_BUDGET);
}

void task_spend(size_t cost)
{
    own_queues()->spent += cost;
}

void task_line_up(struct task *task)
{
    task_cancel(task);
    enqueue(&own_queues()->line, task);
}

bool task_line_is_empty(void)
{
    return list_is_empty(&own_queues()->line);
}

static void run(struct list *link)
{
    struct task *task = CONTAINER_OF(link, struct task, link);

    task->run(task);
}

static void run_all(struct list *queue)
{
    for (struct list *link; (link = list_shift(queue));)
        run(link);
}

static void call_line(struct queues *queues)
{
    queues->calling = true;
    for (size_t total = 0; total < TASK_BUDGET && !list_is_empty(&queues->line);) {
        queues->spent = 0;
        run(list_shift(&queues->line));
        total += GREATER(queues->spent, (size_t)LEAST_CALL_COST);
    }
    queues->calling = false;
    run_all(&queues->deferred);
}

bool tasks_run(void)
{
    struct queues *queues = own_queues();

    queues->spent = 0;
    run_all(&queues->woken);
    run_all(&queues->deferred);
    if (UNLIKELY(!list_is_empty(&queues->line)))
        call_line(queues);
    list_splice(&queues->woken, &queues->yielded);
    return !list_is_empty(&queues->woken) || !list_is_empty(&queues->line);
}
