/* One thread's connections to one server. Idle ones lie on a stack, so the warmest is used and the surplus
 * ages out. */
#pragma once

#include "metrics/server_stats.h"
#include "tls/dialer.h"
#include "upstream/connection.h"

struct queue;

/* Copied from the config by whoever uses the pool, because connections outlive it. */
struct pool_limits {
    uint64_t max_idle, max_connections, idle_timeout_ms;
};

struct pool {
    _Alignas(CACHE_LINE) struct list idle; /* newest first */
    struct counter idle_count, connection_count;
    size_t load;        /* users of its connections */
    struct list shared; /* those in use that other requests may join */
    struct server *server;
    struct pool_limits limits;
    unsigned ramp_credit; /* the balancer's, in a slow start */
    bool suspect;         /* the last request failed, or was answered with a 5xx */
    struct timer timer;   /* for the oldest idle connection */
    struct list entry;    /* among this thread's pools that have connections */
    struct tls_resumption resumption;
    struct server_stats stats;
};

void pool_init(struct pool *pool, struct server *server);

/* Each of these makes the caller a user of the connection that it returns, which may not be ready yet. */
struct upstream_connection *pool_take_idle(struct pool *pool);
struct upstream_connection *pool_share(struct pool *pool);
/* Where connections are announced, the only idle ones that a request may be sent on. */
struct upstream_connection *pool_take_for_client(struct pool *pool, const struct request *request);
/* `request` may be NULL. NULL with errno set. On a worker it uses up a server_reserve_connection. */
struct upstream_connection *pool_dial(struct pool *pool, const struct request *request);

/* Whether one of the first three would probably succeed. */
bool pool_has_room(struct pool *pool);

/* Ends a use. A connection that is `fit` for another is kept or passed to a waiting request; others are
 * closed. */
void pool_put_back(struct upstream_connection *connection, bool fit);

/* For the connection: something has happened to it while it was idle. */
void pool_check_idle(struct upstream_connection *connection);

/* Ends a use, and keeps a private or announced connection for its client's next request. */
void pool_keep_for_client(struct upstream_connection *connection, struct client *client);

/* The private connection kept for this request's client, if it leads to the upstream with that queue; or
 * NULL. */
struct upstream_connection *pool_take_private(const struct request *request, const struct queue *queue);

/* A reused connection turned out to be closed when a request was sent on it. */
void pool_note_stale(struct upstream_connection *connection);

/* To move a connection that has no user and is not idle to another thread, which becomes its user. The mover
 * holds the server meanwhile. */
void pool_leave_thread(struct upstream_connection *connection);
void pool_join_thread(struct upstream_connection *connection, struct pool *pool);

/* Closes this thread's idle connections: all of them, or those to retired servers. */
void pools_sweep(bool all);

/* Passes this thread's idle connections to requests that wait for them. */
void pools_offer_idle(void);
