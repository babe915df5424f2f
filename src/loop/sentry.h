/* A watcher that only wakes a task. Where epoll refuses its descriptor, it asks again until epoll takes it.
 */
#pragma once

#include "loop/task.h"
#include "loop/timer.h"
#include "loop/watcher.h"

struct sentry {
    struct watcher watcher;
    struct timer retry;
    struct task *task;
    int events;
};

/* Watches for reading. */
void sentry_start(struct sentry *sentry, int fd, struct task *task);

/* Set 0 before closing the descriptor. */
void sentry_set(struct sentry *sentry, int events);

static inline int sentry_fd(const struct sentry *sentry)
{
    return watcher_fd(&sentry->watcher);
}
