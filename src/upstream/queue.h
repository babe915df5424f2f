/*
 * Requests of all workers that wait under an upstream's max_connections, oldest first. Whoever frees a
 * connection, or a place for one, mails it to the oldest that can use it. While nobody waits, no lock is
 * taken.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "loop/loop.h"
#include "upstream/pool.h"

struct queue {
    atomic_size_t length;
    atomic_uint holders;
    pthread_mutex_t lock;
    struct list waiters;
};

struct tried;

/* Which servers a waiting request would take. */
struct queue_need {
    uint64_t server_id; /* that one alone; or 0 */
    bool backups, down_servers;
    const struct tried *except; /* or NULL; other threads read it, so it must not change meanwhile */
};

/* What a waiting request was given: a connection on its own thread, or else a reserved place to dial in. */
struct queue_grant {
    struct server *server; /* held; NULL for nothing */
    struct upstream_connection *connection;
};

struct queue_waiter;

/* With one holder, or NULL. Any thread may hold and release. */
struct queue *queue_create(void);
struct queue *queue_hold(struct queue *queue);
void queue_release(struct queue *queue);

/* Each worker calls this first. */
void queues_init_thread(void);

/* Any thread. Has each worker pass on idle connections that are waited for, and close those to retired
 * servers. */
void pools_review_everywhere(void);

/* NULL if the queue is full or memory ran out. `owner` is woken when there is a grant. */
struct queue_waiter *queue_join(struct queue *queue, uint64_t most, struct queue_need need,
                                struct task *owner);

/* Changes what a waiter waits for, and asks the workers again for their idle connections. */
void queue_renew(struct queue_waiter *waiter, struct queue_need need);
bool queue_is_granted(struct queue_waiter *waiter);

/* Frees the waiter, and returns what it was granted, even at the last moment. */
struct queue_grant queue_leave(struct queue_waiter *waiter);

/* Whether some request waits that could use this server. */
bool queue_wants(struct server *server);

/* Takes over a connection that is ready for a request, if one waits for it. */
bool queue_give_connection(struct upstream_connection *connection);

/* Undoes a server_reserve_connection, or passes the place on. */
void queue_give_place(struct server *server, uint64_t limit);
