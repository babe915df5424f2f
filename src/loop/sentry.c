#include "loop/sentry.h"

enum { RETRY_MS = 10 };

static void on_retry(struct timer *timer)
{
    struct sentry *sentry = CONTAINER_OF(timer, struct sentry, retry);

    watcher_set(&sentry->watcher, sentry->events);
}

static void on_ready(struct watcher *watcher, int events)
{
    struct sentry *sentry = CONTAINER_OF(watcher, struct sentry, watcher);

    if (events & WATCH_FAILED) {
        watcher_set(watcher, 0);
        timer_start(&sentry->retry, RETRY_MS);
    } else {
        task_wake(sentry->task);
    }
}

void sentry_start(struct sentry *sentry, int fd, struct task *task)
{
    *sentry = (struct sentry){.retry.expire = on_retry, .task = task};
    watcher_init(&sentry->watcher, fd, on_ready);
    sentry_set(sentry, WATCH_READ);
}

void sentry_set(struct sentry *sentry, int events)
{
    sentry->events = events;
    timer_stop(&sentry->retry);
    watcher_set(&sentry->watcher, events);
}
