/* The threads that serve clients. Each has its own loop, clients, free lists and pools. */
#pragma once

#include "daemon/generation.h"

struct worker;

/* A listening address as one worker sees it. It is freed once it is closed and its last client has left. */
struct worker_listener {
    _Alignas(CACHE_LINE) struct http_listener http;
    struct listen_socket *socket;
    const struct terminator *terminator; /* of the entrance's view; NULL for plain HTTP */
    size_t clients;
    bool superseded; /* by a gate that admits other clients */
};

static inline struct worker_listener *worker_listener_of(struct listener *listener)
{
    return CONTAINER_OF(listener, struct worker_listener, http.listener);
}

/* On the control thread. Starts worker_count of them; false with errno set. */
bool workers_start(void);

/* Once no client is left. */
void workers_stop(void);

/* Each waits until all workers have done it. `next` may be NULL. */
void workers_open_listeners(struct generation *generation);
void workers_close_listeners(const struct generation *old, const struct generation *next);
void workers_abort_clients(void);
void workers_call(void (*function)(void *), void *argument);

/* Whether every worker has answered the last roll call; if so, another begins. Does not wait. */
bool workers_call_roll(void);

struct worker *worker_at(size_t index);
struct loop *worker_loop(const struct worker *worker);

/* Any thread. Places for clients, under max_connections. One that is reserved goes to a client or is given
 * back. */
bool clients_reserve(void);
void clients_unreserve(void);
size_t clients_count(void);

/* Any thread. Has about that many clients closed, as clients_evict chooses them. */
void workers_make_room(size_t count);

/* On the acceptor. The least loaded worker, or NULL if every inbox is full. */
struct worker *worker_choose(void);

/* Takes over fd and its reserved place. From the worker itself it is served at once; from the acceptor, after
 * workers_notify. */
void worker_adopt(struct worker *worker, struct listen_socket *socket, int fd, struct ip ip);
void workers_notify(void);

/* Waits until every worker has taken the clients of which it was notified. Never from a worker. */
void workers_catch_up(void);
