#include "loop/fd_waiter.h"

enum { RETRY_MS = 10 };

static void on_retry(struct timer *timer)
{
    struct fd_waiter *waiter = CONTAINER_OF(timer, struct fd_waiter, retry);

    watcher_set(&waiter->watcher, waiter->events);
}

static void on_ready(struct watcher *watcher, int events)
{
    struct fd_waiter *waiter = CONTAINER_OF(watcher, struct fd_waiter, watcher);

    if (events & WATCH_FAILED) {
        watcher_set(watcher, 0);
        timer_start(&waiter->retry, RETRY_MS);
    } else {
        task_wake(waiter->task);
    }
}

void fd_waiter_start(struct fd_waiter *waiter, int fd, struct task *task)
{
    *waiter = (struct fd_waiter){.retry.expire = on_retry, .task = task};
    watcher_init(&waiter->watcher, fd, on_ready);
    fd_waiter_set(waiter, WATCH_READ);
}

void fd_waiter_set(struct fd_waiter *waiter, int events)
{
    waiter->events = events;
    timer_stop(&waiter->retry);
    watcher_set(&waiter->watcher, events);
}
