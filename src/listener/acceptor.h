/* Accepting from one listening socket: on the acceptor thread for all workers, on a worker for itself, or on
 * the control thread. */
#pragma once

#include "loop/task.h"
#include "loop/timer.h"
#include "loop/watcher.h"
#include "net/ip.h"

struct acceptor {
    int fd;
    struct listen_socket *socket;
    struct worker *worker; /* NULL for the acceptor */
    /* If set, takes each on the control thread, outside max_connections. */
    void (*adopt)(int fd, struct ip ip);
    struct watcher watcher;
    struct task task;
    struct timer pause;
};

/* All of these run on the control thread. */
bool acceptor_thread_start(void);
void acceptor_thread_stop(void);

/* Set the members above `watcher` first. */
void acceptor_start(struct acceptor *acceptor);

/* First accepts the waiting clients, whom closing the socket would reset. The socket stays open. */
void acceptor_stop(struct acceptor *acceptor);
