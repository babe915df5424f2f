#include "upstream/server.h"

#include <stdio.h>
#include <stdlib.h>

#include "loop/slot.h"

static char *format_authority(const struct endpoint *endpoint)
{
    char text[sizeof endpoint->host + sizeof "[]:65535"];
    bool ipv6 = strchr(endpoint->host, ':');
    int length = snprintf(text, sizeof text, ipv6 ? "[%s]" : "%s", endpoint->host);

    if (endpoint->port && endpoint->port != (endpoint->https ? 443 : 80))
        snprintf(text + length, sizeof text - (size_t)length, ":%u", endpoint->port);
    return strdup(text);
}

struct server *server_create(const char *upstream_name, const struct endpoint *endpoint,
                             const struct address *address)
{
    struct server *server =
        aligned_alloc(CACHE_LINE, sizeof *server + slot_count() * sizeof server->pools[0]);

    if (!server)
        return NULL;
    *server = (struct server){
        .address = *address,
        .upstream_name = strdup(upstream_name),
        .label = strdup(address_format(address).text),
        .authority = format_authority(endpoint),
        .holders = 1,
    };
    for (size_t slot = 0; slot < slot_count(); slot++)
        pool_init(&server->pools[slot], server);
    if (server->upstream_name && server->label && server->authority)
        return server;
    server_release(server);
    return NULL;
}

struct server *server_hold(struct server *server)
{
    atomic_fetch_add_explicit(&server->holders, 1, memory_order_relaxed);
    return server;
}

void server_release(struct server *server)
{
    if (atomic_fetch_sub_explicit(&server->holders, 1, memory_order_acq_rel) > 1)
        return;
    free(server->upstream_name);
    free(server->label);
    free(server->authority);
    free(server);
}
