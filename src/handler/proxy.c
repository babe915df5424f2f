#include "handler/proxy.h"

#include "upstream/request.h"

struct proxy {
    struct handler handler;
    const struct upstream *upstream;
};

static const struct upstream *upstream_of(const struct handler *handler)
{
    return CONTAINER_OF(handler, struct proxy, handler)->upstream;
}

static struct decision open_proxy(const struct handler *handler, struct filter_context *context)
{
    return decide_answer(upstream_request_open(upstream_of(handler), context->request, context->owner));
}

static void describe_proxy(const struct handler *handler, const struct request *request, struct buffer *out)
{
    const struct upstream_config *config = upstream_of(handler)->config;

    (void)request;
    buffer_printf(out, "upstream %s, balanced by %s\n", config->section.name, config->balance->text);
    SETTING_EACH(server, config->server)
        buffer_printf(out, "server %s\n", server->text);
}

const struct handler *proxy_compile(struct arena *arena, const struct upstream *upstream)
{
    struct proxy *proxy = ARENA_NEW(arena, struct proxy);

    *proxy = (struct proxy){{.open = open_proxy, .describe = describe_proxy}, upstream};
    return &proxy->handler;
}
