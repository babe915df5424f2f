/* One thread's connections to one server. Idle ones lie on a stack, so the warmest is used and the surplus
 * ages out. */
#pragma once

#include "loop/timer.h"
#include "net/address.h"
#include "net/connection.h"

struct pool {
    _Alignas(CACHE_LINE) struct list idle; /* newest first */
    size_t idle_count;
    uint64_t max_idle, idle_timeout_ms; /* set by whoever uses the pool */
    struct server *server;
    struct timer timer; /* for the oldest idle link */
    struct list entry;  /* among this thread's pools that have links */
    size_t link_count;
};

/* A connection to a server. It holds the server. */
struct link {
    struct connection connection;
    struct task watch; /* owns the connection while it is idle */
    struct list entry;
    struct pool *pool;
    uint64_t idle_since_ms;
    bool reused;
};

void pool_init(struct pool *pool, struct server *server);

/* NULL if there is none. */
struct link *pool_take_idle(struct pool *pool);

/* A link that is still connecting, or NULL with errno set. */
struct link *pool_dial(struct pool *pool, struct task *owner);

/* Keeps a link that is ready for another request, or closes it. */
void link_keep(struct link *link);
void link_close(struct link *link);

/* Each thread that uses pools calls this first. */
void pools_init(void);

/* Closes this thread's idle links: all of them, or those to retired servers. */
void pools_sweep(bool all);
