/* A config, compiled for serving. Shared and read-only; it lives as long as its arena. */
#pragma once

#include "base/table.h"
#include "client/client.h"
#include "filter/chain.h"
#include "handler/builtin.h"
#include "metrics/route_stats.h"
#include "net/cidr.h"
#include "route/router.h"
#include "upstream/upstream.h"

/* What every exchange reads of its route's config. Routes that agree share one, which stays in the cache. */
struct route_settings {
    uint64_t response_timeout_ms, stream_timeout_ms, deadline_ms;
    uint64_t hung_up_timeout_ms; /* for a client that has closed its sending side, and so may be gone */
    const struct setting *secrets;
    bool logged;
};

struct route {
    _Alignas(CACHE_LINE) const struct route_config *config;
    const char *name;
    const struct route_settings *settings;
    const struct handler *handler;
    const struct filter *chain;
    struct route_stats *stats;
};

struct runtime_config {
    const struct config *config;
    struct router *router;
    struct route *routes;            /* in the config's order */
    struct upstream **upstreams;     /* likewise */
    struct forward *forwards;        /* a handler for each upstream, likewise */
    const struct builtin **builtins; /* a list for each listener, likewise */
    const struct cidr_set **trusted; /* each listener's trusted_proxies, or NULL */
    struct table media_types;        /* empty unless a route has files */
    struct table routes_by_name, upstreams_by_name, settings;
    struct shared_state shared;
    const struct filter *unrouted_pages;
    struct route_stats *unrouted_stats;
    const struct setting *unrouted_secrets; /* what any route has in redact_query */
    const struct access_log *access_log;    /* NULL if it is off */
    struct address *resolvers;
    size_t resolver_count;
};

/* One worker's hold on a site. Requests pin it, not connections, so the next request sees a new config. */
struct config_ref {
    _Alignas(CACHE_LINE) const struct runtime_config *runtime;
    size_t pins;
    void (*unpinned)(struct config_ref *ref); /* called on the worker when the last pin goes */
};

/* A door, with the view and the listener that its requests are served under. It pins that view. */
struct http_listener {
    struct listener listener;
    struct config_ref *ref;
    const struct listener_config *config;
    const struct cidr_set *trusted; /* the listener's */
};

/* Blocks. `previous` is the site being served, or NULL; what outlives configs is found there. */
const struct runtime_config *runtime_config_compile(struct arena *arena, const struct config *config,
                                                    const struct runtime_config *previous,
                                                    struct report *report);

/* On the control thread, when `site` replaces `previous`. Either may be NULL. Cannot fail. */
void runtime_config_commit(const struct runtime_config *runtime, const struct runtime_config *previous);

static inline struct config_ref *config_pin(struct config_ref *ref)
{
    ref->pins++;
    return ref;
}

static inline void config_unpin(struct config_ref *ref)
{
    if (--ref->pins == 0)
        ref->unpinned(ref);
}
