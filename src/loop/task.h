/*
 * Work to do in this thread's loop. Callbacks record what happened and wake a task; only a task acts, so
 * nothing is freed under its caller. Waking a task that is already queued does nothing.
 */
#pragma once

#include <stddef.h>

#include "base/list.h"

struct task {
    struct list link;
    void (*run)(struct task *task);
};

/* Runs it in this turn of the loop; or in the next, if the turn has reached its deferred tasks. */
void task_wake(struct task *task);

/* Runs it after all woken tasks. Writes go here, so that what one turn produced leaves in one call. */
void task_defer(struct task *task);

/* Runs it in the next turn, after everyone else has had one. */
void task_yield(struct task *task);

/*
 * Work whose amount a peer decides draws on a budget for the whole turn, so that a turn stays short however
 * many want it. A task asks, works and spends; once nothing is left for it, it lines up. Costs are in bytes
 * copied, each of which takes about a nanosecond.
 */
enum { TASK_BUDGET = 1 << 20 };

enum work {
    WORK_BRIEF, /* it will be over soon, and may pass those in line */
    WORK_LONG,
};

/* What the running task may still spend. Its last piece of work may cost more. */
size_t task_budget(enum work work);
void task_spend(size_t cost);

/* Runs it with a whole budget, after all that lined up before it. Nothing wakes it sooner. */
void task_line_up(struct task *task);
bool task_line_is_empty(void);

static inline bool task_is_queued(const struct task *task)
{
    return list_is_linked(&task->link);
}

static inline void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

/* For the loop. Returns whether tasks wait for the next turn. */
bool tasks_run(void);
