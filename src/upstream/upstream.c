#include "upstream/upstream.h"

#include "loop/slot.h"

enum { MOST_ADDRESSES = 16 };

static void release_server(void *server)
{
    server_release(server);
}

static void add_server(struct arena *arena, struct upstream *upstream, const struct upstream *previous,
                       const struct endpoint *endpoint, const struct address *address)
{
    struct address_text label = address_format(address);
    struct server *server = previous ? table_get(&previous->servers_by_label, slice_from(label.text)) : NULL;

    if (table_get(&upstream->servers_by_label, slice_from(label.text)))
        return;
    server = server ? server_hold(server) : server_create(upstream->config->section.name, endpoint, address);
    upstream->servers[upstream->server_count++] = arena_defer(arena, release_server, server);
    table_put(&upstream->servers_by_label, arena, slice_from(server->label), server);
}

struct upstream *upstream_compile(struct arena *arena, const struct upstream_config *config,
                                  const struct upstream *previous, struct report *report)
{
    struct upstream *upstream = ARENA_NEW(arena, struct upstream);

    upstream->config = config;
    upstream->servers = ARENA_ARRAY(arena, struct server *, setting_count(config->server) * MOST_ADDRESSES);
    SETTING_EACH(line, config->server) {
        struct address addresses[MOST_ADDRESSES];
        struct endpoint endpoint;
        const char *why =
            endpoint_parse(&endpoint, slice_from(line->text), ENDPOINT_CONNECT, setting_folder(arena, line));
        if (!why && endpoint.https)
            why = "needs TLS, which upstreams cannot use; write http://";
        if (why) {
            report_error(report, line->origin, "\"%s\" %s", line->text, why);
            continue;
        }
        size_t count = endpoint_resolve(&endpoint, addresses, COUNT_OF(addresses), &why);
        if (!count)
            report_warning(report, line->origin, "\"%s\" does not resolve (%s); its requests will fail",
                           endpoint.host, why);
        for (size_t i = 0; i < count; i++)
            add_server(arena, upstream, previous, &endpoint, &addresses[i]);
    }
    return upstream;
}

void upstream_retire(const struct upstream *upstream, const struct upstream *next)
{
    for (size_t i = 0; i < upstream->server_count; i++) {
        struct server *server = upstream->servers[i];
        if (!next || !table_get(&next->servers_by_label, slice_from(server->label)))
            atomic_store(&server->retired, true);
    }
}

struct pool *upstream_pool(const struct upstream *upstream, size_t index)
{
    struct pool *pool = &upstream->servers[index % upstream->server_count]->pools[thread_slot];
    uint64_t max_idle = upstream->config->max_idle;

    pool->max_idle = max_idle / worker_count + (max_idle % worker_count > 0);
    pool->idle_timeout_ms = upstream->config->idle_timeout_ms;
    return pool;
}
