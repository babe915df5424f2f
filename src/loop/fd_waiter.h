/* A watcher that only wakes a task. Where epoll refuses its descriptor, it asks again until epoll takes it.
 */
#pragma once

#include "loop/task.h"
#include "loop/timer.h"
#include "loop/watcher.h"

struct fd_waiter {
    struct watcher watcher;
    struct timer retry;
    struct task *task;
    int events;
};

/* Watches for reading. */
void fd_waiter_start(struct fd_waiter *waiter, int fd, struct task *task);

/* Set 0 before closing the descriptor. */
void fd_waiter_set(struct fd_waiter *waiter, int events);

static inline int fd_waiter_fd(const struct fd_waiter *waiter)
{
    return watcher_fd(&waiter->watcher);
}
