/* One thread's connections to one server. Idle ones lie on a stack, so the warmest is used and the surplus
 * ages out. */
#pragma once

#include "metrics/server_stats.h"
#include "tls/dialer.h"
#include "upstream/link.h"

struct queue;

/* Copied from the config by whoever uses the pool, because links outlive it. */
struct pool_limits {
    uint64_t max_idle, max_connections, idle_timeout_ms;
};

struct pool {
    _Alignas(CACHE_LINE) struct list idle; /* newest first */
    struct counter idle_count, link_count;
    size_t load;        /* users of its links */
    struct list shared; /* multiplexed links that are in use */
    struct server *server;
    struct pool_limits limits;
    unsigned ramp_credit; /* the balancer's, in a slow start */
    bool suspect;         /* the last request failed, or was answered with a 5xx */
    struct timer timer;   /* for the oldest idle link */
    struct list entry;    /* among this thread's pools that have links */
    struct tls_resumption resumption;
    struct server_stats stats;
};

void pool_init(struct pool *pool, struct server *server);

/* Each of these makes the caller a user of the link that it returns, which may not be ready yet. */
struct link *pool_take_idle(struct pool *pool);
struct link *pool_share(struct pool *pool);
/* Where links are announced, the only idle ones that a request may be sent on. */
struct link *pool_take_own(struct pool *pool, const struct request *request);
/* `request` may be NULL. NULL with errno set. On a worker it uses up a server_reserve_connection. */
struct link *pool_dial(struct pool *pool, const struct request *request);

/* Whether one of the first three would probably succeed. */
bool pool_has_room(struct pool *pool);

/* Ends a use. A link that is `fit` for another is kept or passed to a waiting request; others are closed. */
void link_leave(struct link *link, bool fit);

/* For the link: something has happened to it while it was idle. */
void pool_check_idle(struct link *link);

/* Ends a use, and keeps a personal or announced link for its client's next request. */
void link_keep_for(struct link *link, struct client *client);

/* The personal link kept for this request's client, if it leads to the upstream with that queue; or NULL. */
struct link *link_take_from(const struct request *request, const struct queue *queue);

/* A reused link turned out to be closed when a request was sent on it. */
void link_note_stale(struct link *link);

/* To move a link that has no user and is not idle to another thread, which becomes its user. The mover holds
 * the server meanwhile. */
void link_leave_thread(struct link *link);
void link_join_thread(struct link *link, struct pool *pool);

/* Closes this thread's idle links: all of them, or those to retired servers. */
void pools_sweep(bool all);

/* Passes this thread's idle links to requests that wait for them. */
void pools_offer_idle(void);
