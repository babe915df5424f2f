/* Accepting from one listening socket: on the acceptor thread for all workers, or on a worker for itself. */
#pragma once

#include "loop/task.h"
#include "loop/timer.h"
#include "loop/watcher.h"

struct intake {
    int fd;
    struct port *port;
    struct worker *worker; /* NULL for the acceptor */
    struct watcher watcher;
    struct task task;
    struct timer pause;
};

/* All of these run on the control thread. */
bool acceptor_start(void);
void acceptor_stop(void);

/* Set the first three members first. */
void intake_start(struct intake *intake);

/* Accepts what is waiting first, because closing the socket would reset it. The socket stays open. */
void intake_stop(struct intake *intake);
