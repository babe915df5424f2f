/*
 * An acceptor that has been started is in one of two states:
 *
 *     watching    accepts a batch whenever its socket is readable
 *     paused      for PAUSE_MS, because every inbox is full, max_connections is reached, descriptors or
 *                 memory are short, or the socket could not be watched
 *
 * New connections wait in the kernel's queue meanwhile.
 *
 * Waking the acceptor thread and a worker costs about as much as the rest of a short connection. So while
 * clients come in crowds, the thread sleeps a moment after each batch, and the next is larger.
 */
#include "listener/acceptor.h"

#include <errno.h>
#include <time.h>

#include "base/context.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "base/thread.h"
#include "listener/client_count.h"
#include "listener/crowd.h"
#include "listener/inbox.h"
#include "loop/thread_index.h"
#include "net/socket.h"

enum { BATCH = 64, LAST_BATCH = 4096, PAUSE_MS = 10, WARY_MS = 60 * 1000 };

enum outcome {
    OUTCOME_NEXT,
    OUTCOME_NONE_WAITING,
    OUTCOME_WORKERS_BEHIND,
    OUTCOME_AT_LIMIT,
    OUTCOME_SHORTAGE
};

static struct loop *acceptor_loop;
static pthread_t acceptor_thread;
static struct crowd crowd; /* the acceptor thread's */

static void run_gathering(struct task *task)
{
    (void)task;
    nanosleep(&(struct timespec){.tv_nsec = CROWD_GATHERING_US * 1000L}, NULL);
}

/* Deferred, so that it sleeps once for all listeners. */
static struct task gathering = {.run = run_gathering};

static enum outcome outcome_of_error(int error)
{
    if (error == EAGAIN)
        return OUTCOME_NONE_WAITING;
    /* Any other error belongs to the one connection. */
    return socket_error_is_ours(error) ? OUTCOME_SHORTAGE : OUTCOME_NEXT;
}

static enum outcome accept_for_control(struct acceptor *acceptor)
{
    struct address peer = {.length = sizeof peer.ipv6};
    int fd = accept4(acceptor->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return outcome_of_error(errno);
    acceptor->adopt(fd, ip_from_address(&peer));
    return OUTCOME_NEXT;
}

static enum outcome accept_one(struct acceptor *acceptor)
{
    struct inbox *inbox = acceptor->inbox
                              ? acceptor->inbox
                              : inbox_choose(crowd_share(&crowd, client_count_total(), clock_now_ms()));
    struct address peer = {.length = sizeof peer.ipv6};

    if (!inbox)
        return OUTCOME_WORKERS_BEHIND;
    /* A client that was accepted cannot be put back, so near the reserve the next number is tried first. */
    if (clock_now_ms() < acceptor->near_reserve_until_ms && descriptors_are_short_for_clients(acceptor->fd)) {
        acceptor->near_reserve_until_ms = clock_now_ms() + WARY_MS;
        errno = EMFILE;
        return OUTCOME_SHORTAGE;
    }
    if (!client_count_reserve())
        return OUTCOME_AT_LIMIT;

    int fd = accept4(acceptor->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor_is_last_for_clients(fd))
        acceptor->near_reserve_until_ms = clock_now_ms() + WARY_MS;
    if (fd >= 0) {
        inbox_add(inbox, acceptor->slots, fd, ip_from_address(&peer));
        return OUTCOME_NEXT;
    }
    client_count_unreserve();
    return outcome_of_error(errno);
}

/* Returns why not even one could be accepted, or else OUTCOME_NEXT. */
static enum outcome accept_batch(struct acceptor *acceptor, size_t most)
{
    enum outcome first = accept_one(acceptor);

    if (first != OUTCOME_NEXT)
        return first;

    size_t count = 1;
    while (count < most && accept_one(acceptor) == OUTCOME_NEXT)
        count++;
    if (acceptor->inbox)
        return OUTCOME_NEXT;
    inboxes_notify();
    if (crowd_note_batch(&crowd, count, client_count_total(), clock_now_ms()) && count < most)
        task_defer(&gathering);
    return OUTCOME_NEXT;
}

static void run_acceptor(struct task *task)
{
    struct acceptor *acceptor = CONTAINER_OF(task, struct acceptor, task);

    switch (acceptor->adopt ? accept_for_control(acceptor) : accept_batch(acceptor, BATCH)) {
    case OUTCOME_NEXT:
    case OUTCOME_NONE_WAITING: return;
    case OUTCOME_WORKERS_BEHIND: break;
    case OUTCOME_AT_LIMIT:
        log_folded(LEVEL_WARN, "at max_connections: idle clients are closed and new ones wait; raise it, or "
                               "the descriptor limit");
        inboxes_ask_for_room(socket_accept_queue(acceptor->fd));
        break;
    case OUTCOME_SHORTAGE:
        log_folded(LEVEL_ERROR, "cannot accept: %s; lower max_connections, or raise the descriptor limit",
                   error_text(errno));
        inboxes_ask_for_room(socket_accept_queue(acceptor->fd));
        break;
    }
    /* The socket stays readable, so the loop would spin. */
    watcher_set(&acceptor->watcher, 0);
    timer_start(&acceptor->pause, PAUSE_MS);
}

static void on_ready(struct watcher *watcher, int events)
{
    struct acceptor *acceptor = CONTAINER_OF(watcher, struct acceptor, watcher);

    if (events & WATCH_FAILED) {
        watcher_set(watcher, 0);
        timer_start(&acceptor->pause, PAUSE_MS);
    }
    task_wake(&acceptor->task);
}

static void on_pause_over(struct timer *timer)
{
    watcher_set(&CONTAINER_OF(timer, struct acceptor, pause)->watcher, WATCH_READ);
}

static void start_watching(void *argument)
{
    struct acceptor *acceptor = argument;

    acceptor->task.run = run_acceptor;
    acceptor->pause.expire = on_pause_over;
    watcher_init(&acceptor->watcher, acceptor->fd, on_ready);
    watcher_set(&acceptor->watcher, WATCH_READ);
}

static void unwatch(struct acceptor *acceptor)
{
    watcher_set(&acceptor->watcher, 0);
    task_cancel(&acceptor->task);
    timer_stop(&acceptor->pause);
}

static void stop_watching(void *argument)
{
    struct acceptor *acceptor = argument;

    for (size_t i = 0; i < LAST_BATCH / BATCH && accept_batch(acceptor, BATCH) != OUTCOME_NONE_WAITING; i++)
        if (!acceptor->inbox)
            inboxes_wait_until_read();
    unwatch(acceptor);
}

static struct loop *loop_of(const struct acceptor *acceptor)
{
    return acceptor->inbox ? inbox_loop(acceptor->inbox) : acceptor_loop;
}

void acceptor_start(struct acceptor *acceptor)
{
    if (acceptor->adopt)
        start_watching(acceptor);
    else
        loop_call(loop_of(acceptor), start_watching, acceptor);
}

void acceptor_stop(struct acceptor *acceptor)
{
    if (acceptor->adopt)
        unwatch(acceptor);
    else
        loop_call(loop_of(acceptor), stop_watching, acceptor);
}

static void *run_thread(void *unused)
{
    this_thread.thread_index = thread_count();
    loop_enter(acceptor_loop);
    loop_run();
    context_stop();
    return unused;
}

bool acceptor_thread_start(void)
{
    acceptor_loop = loop_create();
    return acceptor_loop && thread_start(&acceptor_thread, "acceptor", run_thread, NULL);
}

static void stop_thread(void *unused)
{
    (void)unused;
    loop_stop();
}

void acceptor_thread_stop(void)
{
    loop_call(acceptor_loop, stop_thread, NULL);
    pthread_join(acceptor_thread, NULL);
    loop_destroy(acceptor_loop);
}
