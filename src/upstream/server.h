/* One address of an upstream. It outlives configs, so its pools survive a reload. */
#pragma once

#include <stdatomic.h>

#include "upstream/pool.h"

struct server {
    struct address address;
    char *upstream_name;
    char *label;     /* the address as text */
    char *authority; /* the Host of a request that has none */
    atomic_uint holders;
    atomic_bool retired; /* no config lists it any more, so no connection is kept */
    struct pool pools[]; /* by thread slot */
};

/* With one holder, or NULL. */
struct server *server_create(const char *upstream_name, const struct endpoint *endpoint,
                             const struct address *address);

/* Any thread. The last to let go frees it. */
struct server *server_hold(struct server *server);
void server_release(struct server *server);
