#include "proxy/site.h"

#include "filter/error_page.h"
#include "local/files.h"
#include "local/redirect.h"
#include "local/respond.h"
#include "net/discovery.h"
#include "net/resolver.h"
#include "proxy/access_log.h"
#include "proxy/forwarding.h"
#include "upstream/call.h"
#include "upstream/cluster.h"

enum { DNS_PORT = 53 };

struct forward {
    struct handler handler;
    const struct upstream *upstream;
};

static struct stream *open_forward(const struct handler *handler, struct request *request, struct task *owner)
{
    return upstream_call(CONTAINER_OF(handler, struct forward, handler)->upstream, request, owner);
}

static void describe_forward(const struct handler *handler, const struct request *request, struct buffer *out)
{
    const struct upstream_config *config = CONTAINER_OF(handler, struct forward, handler)->upstream->config;

    (void)request;
    buffer_printf(out, "upstream %s, balanced by %s\n", config->section.name, config->balance->text);
    SETTING_EACH(server, config->server)
        buffer_printf(out, "server %s\n", server->text);
}

static const struct handler *compile_handler(struct arena *arena, const struct site *site,
                                             const struct route_config *config, struct report *report)
{
    if (config->redirect)
        return redirect_compile(arena, router_scope(site->router, config), config->redirect, report);
    if (config->respond)
        return respond_compile(arena, config->respond, router_scope(site->router, config), report);
    return config->target ? &site->forwards[config->target->section.index].handler : NULL;
}

static const struct terms *share_terms(struct arena *arena, struct site *site,
                                       const struct route_config *config)
{
    uint64_t patience_ms = config->target ? config->target->discard_timeout_ms : UNLIMITED;
    struct terms *terms = ARENA_NEW(arena, struct terms);
    struct slice key = {(const char *)terms, sizeof *terms};

    terms->response_timeout_ms = config->response_timeout_ms;
    terms->stream_timeout_ms = config->stream_timeout_ms;
    terms->deadline_ms = config->deadline_ms;
    terms->hung_up_timeout_ms = LESSER(patience_ms, config->response_timeout_ms);
    terms->secrets = config->redact_query;
    terms->logged = config->access_log;
    if (!table_get(&site->terms, key))
        table_put(&site->terms, arena, key, terms);
    return table_get(&site->terms, key);
}

static void release_stats(void *stats)
{
    route_stats_release(stats);
}

static struct route_stats *inherit_stats(struct arena *arena, struct route_stats *previous, const char *name)
{
    return arena_defer(arena, release_stats,
                       previous ? route_stats_hold(previous) : route_stats_create(name));
}

static void compile_route(struct arena *arena, struct site *site, const struct route_config *config,
                          const struct site *previous, struct report *report)
{
    struct route *route = &site->routes[config->section.index];
    struct slice name = slice_from(config->section.name);
    const struct route *old = previous ? table_get(&previous->routes_by_name, name) : NULL;

    route->config = config;
    route->name = config->section.name;
    route->terms = share_terms(arena, site, config);
    route->handler = compile_handler(arena, site, config, report);
    if (config->files)
        route->handler = files_compile(arena, config, route->handler, &site->media_types, report);
    route->chain = chain_compile(&(struct filter_source){
        arena, report, config, router_scope(site->router, config), &site->commons, site->upstreams});
    for (const struct filter *filter = route->chain; filter; filter = filter->next)
        if (filter->methods->guards)
            router_guard(site->router, config, !filter->methods->only_paces);
    route->stats = inherit_stats(arena, old ? old->stats : NULL, config->section.name);
    table_put(&site->routes_by_name, arena, name, route);
}

static const struct setting *gather_secrets(struct arena *arena, const struct config *config)
{
    struct table seen = {0};
    struct setting *all = NULL;

    for (size_t i = 0; i < config->route_count; i++) {
        SETTING_EACH(name, config->routes[i]->redact_query) {
            if (table_get(&seen, slice_from(name->text)))
                continue;
            struct setting *copy = ARENA_NEW(arena, struct setting);
            *copy = (struct setting){.next = all, .text = name->text};
            table_put(&seen, arena, slice_from(name->text), all = copy);
        }
    }
    return all;
}

static struct upstream *upstream_like(const struct site *site, const struct upstream_config *config)
{
    return site ? table_get(&site->upstreams_by_name, slice_from(config->section.name)) : NULL;
}

static void compile_resolvers(struct arena *arena, struct site *site, const struct setting *resolvers,
                              struct report *report)
{
    site->resolvers = ARENA_ARRAY(arena, struct address, setting_count(resolvers));
    SETTING_EACH(resolver, resolvers) {
        struct address *address = &site->resolvers[site->resolver_count++];
        struct endpoint endpoint;
        if (site->resolver_count == MOST_NAME_SERVERS + 1)
            report_error(report, resolver->origin, "\"%s\" is one name server too many; list at most %d",
                         resolver->text, MOST_NAME_SERVERS);
        if (address_from_host(address, resolver->text, DNS_PORT))
            continue;
        if (endpoint_parse(&endpoint, slice_from(resolver->text), ENDPOINT_CONNECT, NULL) ||
            !address_port(&endpoint.address))
            report_error(report, resolver->origin,
                         "\"%s\" is not a name server's address; write IP or IP:PORT", resolver->text);
        *address = endpoint.address;
    }
}

const struct site *site_compile(struct arena *arena, const struct config *config, const struct site *previous,
                                struct report *report)
{
    struct site *site = ARENA_NEW(arena, struct site);

    site->config = config;
    site->commons.previous = previous ? &previous->commons : NULL;
    compile_resolvers(arena, site, config->global->resolver, report);
    site->builtins = ARENA_ARRAY(arena, const struct builtin *, config->listener_count);
    site->trusted = ARENA_ARRAY(arena, const struct cidr_set *, config->listener_count);
    for (size_t i = 0; i < config->listener_count; i++) {
        site->builtins[i] = builtins_compile(arena, config->listeners[i], report);
        site->trusted[i] = forwarding_compile(arena, config->listeners[i], report);
    }
    site->router = router_compile(arena, config, report);
    site->upstreams = ARENA_ARRAY(arena, struct upstream *, config->upstream_count);
    site->forwards = ARENA_ARRAY(arena, struct forward, config->upstream_count);
    for (size_t i = 0; i < config->upstream_count; i++) {
        const struct upstream_config *upstream = config->upstreams[i];
        site->upstreams[i] = upstream_compile(arena, upstream, upstream_like(previous, upstream), report);
        site->forwards[i] = (struct forward){{open_forward, describe_forward}, site->upstreams[i]};
        table_put(&site->upstreams_by_name, arena, slice_from(upstream->section.name), site->upstreams[i]);
    }
    site->routes = ARENA_ARRAY(arena, struct route, config->route_count);
    for (size_t i = 0; i < config->route_count; i++)
        compile_route(arena, site, config->routes[i], previous, report);
    router_finish(site->router, arena, report);
    site->unrouted_stats = inherit_stats(arena, previous ? previous->unrouted_stats : NULL, "");
    site->unrouted_pages = error_page_compile(&(struct filter_source){
        .arena = arena, .report = report, .route = config->route_defaults, .commons = &site->commons});
    site->unrouted_secrets = gather_secrets(arena, config);
    site->access_log = access_log_compile(arena, config->log, report);
    return site;
}

void site_commit(const struct site *site, const struct site *previous)
{
    for (size_t i = 0; previous && i < previous->config->upstream_count; i++) {
        const struct upstream *old = previous->upstreams[i], *next = upstream_like(site, old->config);
        if (!next || next->cluster != old->cluster)
            cluster_retire(old->cluster);
    }
    if (site) {
        discovery_set_servers(site->resolvers, site->resolver_count);
        for (size_t i = 0; i < site->config->upstream_count; i++)
            cluster_commit(site->upstreams[i]->cluster, site->upstreams[i]);
        for (struct resident *resident = site->commons.residents; resident; resident = resident->next)
            resident->start(resident);
    }
    for (struct resident *resident = previous ? previous->commons.residents : NULL; resident;
         resident = resident->next)
        resident->stop(resident);
    if (!site)
        discovery_finish();
}
