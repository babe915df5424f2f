#include "proxy/site.h"

#include "local/respond.h"
#include "upstream/call.h"

struct forward {
    struct handler handler;
    const struct upstream *upstream;
};

static struct stream *open_forward(const struct handler *handler, struct request *request, struct task *owner)
{
    (void)request;
    return upstream_call(CONTAINER_OF(handler, struct forward, handler)->upstream, owner);
}

static const struct handler *compile_handler(struct arena *arena, const struct site *site,
                                             const struct route_config *config, struct report *report)
{
    if (config->respond)
        return respond_compile(arena, config->respond, report);
    if (!config->target)
        return NULL;

    struct forward *forward = ARENA_NEW(arena, struct forward);
    *forward = (struct forward){{open_forward}, site->upstreams[config->target->section.index]};
    return &forward->handler;
}

static struct upstream *upstream_like(const struct site *site, const struct upstream_config *config)
{
    return site ? table_get(&site->upstreams_by_name, slice_from(config->section.name)) : NULL;
}

const struct site *site_compile(struct arena *arena, const struct config *config, const struct site *previous,
                                struct report *report)
{
    struct site *site = ARENA_NEW(arena, struct site);

    site->config = config;
    site->router = router_compile(arena, config, report);
    site->upstreams = ARENA_ARRAY(arena, struct upstream *, config->upstream_count);
    for (size_t i = 0; i < config->upstream_count; i++) {
        const struct upstream_config *upstream = config->upstreams[i];
        site->upstreams[i] = upstream_compile(arena, upstream, upstream_like(previous, upstream), report);
        table_put(&site->upstreams_by_name, arena, slice_from(upstream->section.name), site->upstreams[i]);
    }
    site->routes = ARENA_ARRAY(arena, struct route, config->route_count);
    for (size_t i = 0; i < config->route_count; i++)
        site->routes[i] =
            (struct route){config->routes[i], compile_handler(arena, site, config->routes[i], report)};
    return site;
}

void site_commit(const struct site *site, const struct site *previous)
{
    for (size_t i = 0; previous && i < previous->config->upstream_count; i++)
        upstream_retire(previous->upstreams[i], upstream_like(site, previous->config->upstreams[i]));
}
