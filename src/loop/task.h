/*
 * Work to do in this thread's loop. Callbacks record what happened and wake a task; only a task acts, so
 * nothing is freed under its caller. Waking a task that is already queued does nothing.
 */
#pragma once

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

static inline void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

/* For the loop. Returns whether tasks wait for the next turn. */
bool tasks_run(void);
