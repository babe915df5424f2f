/* A config, compiled for serving. Shared and read-only; it lives as long as its arena. */
#pragma once

#include "base/table.h"
#include "filter/chain.h"
#include "local/builtin.h"
#include "metrics/route_stats.h"
#include "net/cidr.h"
#include "net/client.h"
#include "route/router.h"
#include "upstream/upstream.h"

/* What every exchange reads of its route's config. Routes that agree share one, which stays in the cache. */
struct terms {
    uint64_t response_timeout_ms, stream_timeout_ms, deadline_ms;
    uint64_t hung_up_timeout_ms; /* for a client that has closed its sending side, and so may be gone */
    const struct setting *secrets;
    bool logged;
};

struct route {
    _Alignas(CACHE_LINE) const struct route_config *config;
    const char *name;
    const struct terms *terms;
    const struct handler *handler;
    const struct filter *chain;
    struct route_stats *stats;
};

struct site {
    const struct config *config;
    struct router *router;
    struct route *routes;            /* in the config's order */
    struct upstream **upstreams;     /* likewise */
    struct forward *forwards;        /* a handler for each upstream, likewise */
    const struct builtin **builtins; /* a list for each listener, likewise */
    const struct cidr_set **trusted; /* each listener's trusted_proxies, or NULL */
    struct table media_types;        /* empty unless a route has files */
    struct table routes_by_name, upstreams_by_name, terms;
    struct commons commons;
    const struct filter *unrouted_pages;
    struct route_stats *unrouted_stats;
    const struct setting *unrouted_secrets; /* what any route has in redact_query */
    const struct access_log *access_log;    /* NULL if it is off */
    struct address *resolvers;
    size_t resolver_count;
};

/* One worker's hold on a site. Requests pin it, not connections, so the next request sees a new config. */
struct view {
    _Alignas(CACHE_LINE) const struct site *site;
    size_t pins;
    void (*unpinned)(struct view *view); /* called on the worker when the last pin goes */
};

/* A door, with the view and the listener that its requests are served under. It pins that view. */
struct entrance {
    struct door door;
    struct view *view;
    const struct listener_config *listener;
    const struct cidr_set *trusted; /* the listener's */
};

/* Blocks. `previous` is the site being served, or NULL; what outlives configs is found there. */
const struct site *site_compile(struct arena *arena, const struct config *config, const struct site *previous,
                                struct report *report);

/* On the control thread, when `site` replaces `previous`. Either may be NULL. Cannot fail. */
void site_commit(const struct site *site, const struct site *previous);

static inline struct view *view_pin(struct view *view)
{
    view->pins++;
    return view;
}

static inline void view_unpin(struct view *view)
{
    if (--view->pins == 0)
        view->unpinned(view);
}
