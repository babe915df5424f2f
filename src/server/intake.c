#include "server/intake.h"

#include <errno.h>

#include "base/context.h"
#include "base/log.h"
#include "base/thread.h"
#include "net/socket.h"
#include "server/worker.h"

enum { BATCH = 64, LAST_BATCH = 4096, PAUSE_MS = 10 };

enum outcome {
    OUTCOME_NEXT,
    OUTCOME_NONE_WAITING,
    OUTCOME_WORKERS_BEHIND,
    OUTCOME_AT_LIMIT,
    OUTCOME_SHORTAGE
};

static struct loop *acceptor_loop;
static pthread_t acceptor_thread;

static enum outcome outcome_of_error(int error)
{
    if (error == EAGAIN)
        return OUTCOME_NONE_WAITING;
    /* Any other error belongs to the one connection. */
    return socket_error_is_ours(error) ? OUTCOME_SHORTAGE : OUTCOME_NEXT;
}

static enum outcome accept_for_control(struct intake *intake)
{
    struct address peer = {.length = sizeof peer.ipv6};
    int fd = accept4(intake->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return outcome_of_error(errno);
    intake->adopt(fd, ip_from_address(&peer));
    return OUTCOME_NEXT;
}

static enum outcome accept_one(struct intake *intake)
{
    struct worker *worker = intake->worker ? intake->worker : worker_choose();
    struct address peer = {.length = sizeof peer.ipv6};

    if (!worker)
        return OUTCOME_WORKERS_BEHIND;
    if (!clients_reserve())
        return OUTCOME_AT_LIMIT;

    int fd = accept4(intake->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        worker_adopt(worker, intake->port, fd, ip_from_address(&peer));
        return OUTCOME_NEXT;
    }
    clients_unreserve();
    return outcome_of_error(errno);
}

/* Returns why not even one could be accepted, or else OUTCOME_NEXT. */
static enum outcome accept_batch(struct intake *intake, size_t most)
{
    enum outcome first = accept_one(intake);

    if (first != OUTCOME_NEXT)
        return first;
    while (--most && accept_one(intake) == OUTCOME_NEXT)
        continue;
    if (!intake->worker)
        workers_notify();
    return OUTCOME_NEXT;
}

static void run_intake(struct task *task)
{
    struct intake *intake = CONTAINER_OF(task, struct intake, task);

    switch (intake->adopt ? accept_for_control(intake) : accept_batch(intake, BATCH)) {
    case OUTCOME_NEXT:
    case OUTCOME_NONE_WAITING: return;
    case OUTCOME_WORKERS_BEHIND: break;
    case OUTCOME_AT_LIMIT:
        log_folded(LEVEL_WARN, "at max_connections: idle clients are closed and new ones wait; raise it, or "
                               "the descriptor limit");
        workers_make_room(socket_accept_queue(intake->fd));
        break;
    case OUTCOME_SHORTAGE:
        log_folded(LEVEL_ERROR, "cannot accept: %s; lower max_connections, or raise the descriptor limit",
                   error_text(errno));
        workers_make_room(socket_accept_queue(intake->fd));
        break;
    }
    /* The socket stays readable, so the loop would spin. */
    watcher_set(&intake->watcher, 0);
    timer_start(&intake->pause, PAUSE_MS);
}

static void on_ready(struct watcher *watcher, int events)
{
    struct intake *intake = CONTAINER_OF(watcher, struct intake, watcher);

    if (events & WATCH_FAILED) {
        watcher_set(watcher, 0);
        timer_start(&intake->pause, PAUSE_MS);
    }
    task_wake(&intake->task);
}

static void on_pause_over(struct timer *timer)
{
    watcher_set(&CONTAINER_OF(timer, struct intake, pause)->watcher, WATCH_READ);
}

static void start_watching(void *argument)
{
    struct intake *intake = argument;

    intake->task.run = run_intake;
    intake->pause.expire = on_pause_over;
    watcher_init(&intake->watcher, intake->fd, on_ready);
    watcher_set(&intake->watcher, WATCH_READ);
}

static void unwatch(struct intake *intake)
{
    watcher_set(&intake->watcher, 0);
    task_cancel(&intake->task);
    timer_stop(&intake->pause);
}

static void stop_watching(void *argument)
{
    struct intake *intake = argument;

    for (size_t i = 0; i < LAST_BATCH / BATCH && accept_batch(intake, BATCH) != OUTCOME_NONE_WAITING; i++)
        if (!intake->worker)
            workers_catch_up();
    unwatch(intake);
}

static struct loop *loop_of(const struct intake *intake)
{
    return intake->worker ? worker_loop(intake->worker) : acceptor_loop;
}

void intake_start(struct intake *intake)
{
    if (intake->adopt)
        start_watching(intake);
    else
        loop_call(loop_of(intake), start_watching, intake);
}

void intake_stop(struct intake *intake)
{
    if (intake->adopt)
        unwatch(intake);
    else
        loop_call(loop_of(intake), stop_watching, intake);
}

static void *run_acceptor(void *unused)
{
    loop_enter(acceptor_loop);
    loop_run();
    context_stop();
    return unused;
}

bool acceptor_start(void)
{
    acceptor_loop = loop_create();
    return acceptor_loop && thread_start(&acceptor_thread, "acceptor", run_acceptor, NULL);
}

static void stop_acceptor(void *unused)
{
    (void)unused;
    loop_stop();
}

void acceptor_stop(void)
{
    loop_call(acceptor_loop, stop_acceptor, NULL);
    pthread_join(acceptor_thread, NULL);
    loop_destroy(acceptor_loop);
}
