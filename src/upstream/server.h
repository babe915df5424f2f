/* One address of an upstream. It outlives configs and DNS answers, and so do its pools and its health. */
#pragma once

#include <stdatomic.h>

#include "http/upstream_protocol.h"
#include "net/proxy_header.h"
#include "upstream/health.h"
#include "upstream/lifetime.h"
#include "upstream/pool.h"

/* How a server is spoken to. */
struct dial_settings {
    struct tls_dialer *tls; /* or NULL */
    const struct upstream_protocol *protocol;
    enum proxy_version proxy_protocol;
};

struct server {
    /* Read for every request, and written rarely. */
    struct health health;
    struct lifetime lifetime;
    atomic_bool retired; /* no server set lists it any more, so no connection is kept */
    atomic_bool backup, draining;
    uint64_t id;         /* of its address; never 0 */
    struct queue *queue; /* its upstream's */
    char *authority;     /* the Host of a request that has none */

    struct address address;
    struct dial_settings dial; /* it holds the dialer */
    char *tls_name;
    char *upstream_name;
    char *label; /* the address as text */

    _Alignas(CACHE_LINE) atomic_uint holders;
    _Atomic uint64_t connections;         /* on all workers */
    struct probe *probe;                  /* the control thread's */
    char sickness[96];                    /* likewise: why its health_check failed */
    _Atomic enum server_count last_error; /* or 0 */
    struct pool pools[];                  /* by thread index */
};

/* With one holder, or NULL. `host` is what the address was found under. */
struct server *server_create(const char *upstream_name, struct queue *queue, const struct address *address,
                             const char *host, struct dial_settings dial, const char *tls_name);

/* Any thread. The last to let go frees it. */
struct server *server_hold(struct server *server);
void server_release(struct server *server);

/* On a worker. SERVER_COUNTS is ignored. */
void server_count_error(struct server *server, enum server_count which);

/* Counts one more connection, unless that would exceed the limit. The control thread's are not counted. */
bool server_reserve_connection(struct server *server, uint64_t limit);
