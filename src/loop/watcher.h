/* Level-triggered readiness of one descriptor, in this thread's loop. */
#pragma once

#include <ev.h>

enum { WATCH_READ = EV_READ, WATCH_WRITE = EV_WRITE, WATCH_FAILED = EV_ERROR };

struct watcher {
    ev_io io; /* its `data` is the callback, which saves every idle client a word */
};

/* Watches for nothing yet. */
void watcher_init(struct watcher *watcher, int fd, void (*ready)(struct watcher *, int events));

/* A change that outlasts the turn costs a system call. Set 0 before closing the descriptor. */
void watcher_set(struct watcher *watcher, int events);

static inline int watcher_fd(const struct watcher *watcher)
{
    return watcher->io.fd;
}

static inline int watcher_events(const struct watcher *watcher)
{
    return watcher->io.events & (WATCH_READ | WATCH_WRITE);
}
