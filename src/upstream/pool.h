/* One thread's connections to one server. Idle ones lie on a stack, so the warmest is used and the surplus
 * ages out. */
#pragma once

#include "metrics/server_stats.h"
#include "net/client.h"

struct queue;

/* Copied from the config by whoever uses the pool, because links outlive it. */
struct pool_limits {
    uint64_t max_idle, max_connections, idle_timeout_ms;
};

struct pool {
    _Alignas(CACHE_LINE) struct list idle; /* newest first */
    struct counter idle_count, link_count;
    struct server *server;
    struct pool_limits limits;
    unsigned ramp_credit; /* the balancer's, in a slow start */
    bool suspect;         /* the last request failed, or was answered with a 5xx */
    struct timer timer;   /* for the oldest idle link */
    struct list entry;    /* among this thread's pools that have links */
    struct server_stats stats;
};

/* A connection to a server. It holds the server. */
struct link {
    struct connection connection;
    struct task watch; /* owns the connection while it is idle */
    struct list entry;
    struct pool *pool;
    uint64_t idle_since_ms;
    uint64_t idled_ms;     /* up to the last look at it, so without the time that a request then took */
    uint64_t announced_ms; /* how long it may stay idle, by its last response */
    struct tether tether;
    struct client *keeper; /* whom it is idle for, if not for the pool */
    bool reused;
    bool personal; /* it carries one client's identity, and may serve no other */
};

void pool_init(struct pool *pool, struct server *server);

static inline size_t pool_active_count(const struct pool *pool)
{
    return counter_read(&pool->link_count) - counter_read(&pool->idle_count);
}

/* NULL if there is none. */
struct link *pool_take_idle(struct pool *pool);

/* A link that is still connecting, or NULL with errno set. On a worker it uses up a
 * server_reserve_connection. */
struct link *pool_dial(struct pool *pool, struct task *owner);

/* For a link that is ready for another request: keeps it, passes it to a request that waits, or closes it. */
void link_keep(struct link *link);
void link_close(struct link *link);

/* Keeps a personal link for its client's next request. */
void link_keep_for(struct link *link, struct client *client);

/* The link that is kept for this client, if it leads to the upstream with that queue; or NULL. */
struct link *link_take_from(struct client *client, const struct queue *queue);

/* A reused link turned out to be closed when a request was sent on it. */
void link_note_stale(struct link *link);

/* To move a link that is not idle to another thread. The mover holds the server meanwhile. */
void link_leave_thread(struct link *link);
void link_join_thread(struct link *link, struct pool *pool);

void pools_init(void);

/* Closes this thread's idle links: all of them, or those to retired servers. */
void pools_sweep(bool all);

/* Passes this thread's idle links to requests that wait for them. */
void pools_offer_idle(void);
