#include "proxy/routing.h"

#include "base/budget.h"
#include "handler/acme_webroot.h"
#include "handler/last_hop.h"
#include "handler/to_https.h"
#include "proxy/forwarding.h"

/* Each gives NULL unless the listener asks for it. An earlier one wins. */
static struct builtin *(*const builtin_compilers[])(struct arena *, const struct listener_config *,
                                                    struct report *) = {acme_compile, to_https_compile};

static enum http_error choose(const struct routing *routing, struct request *request,
                              struct route_choice *choice)
{
    const struct listener_routing *self = CONTAINER_OF(routing, struct listener_routing, routing);
    const struct builtin *builtin = builtins_match(self->builtins, request);
    enum http_error error;

    if (budget_is(BUDGET_SPENT))
        return HTTP_ERROR_OVER_BUDGET;
    if (builtin) {
        choice->handler = &builtin->handler;
        return HTTP_OK;
    }
    if (!router_match(self->router, self->listener, request, &error))
        return error;
    choice->route = &self->routes[request->route_index];
    choice->handler = choice->route->handler;
    __builtin_prefetch(choice->route->stats);
    if (!request->forwarded) {
        request->forwarded = request->head == request->received;
        forwarding_fields_set(request);
        if (last_hop_is_reached(request->head))
            choice->handler = &last_hop_handler;
    }
    return HTTP_OK;
}

static struct decision add_allow(const struct filter *filter, struct filter_context *context,
                                 struct head *response)
{
    const struct listener_routing *self = CONTAINER_OF(filter, struct listener_routing, allow);
    struct buffer methods = {0};

    if (context->request->error == HTTP_ERROR_METHOD) {
        router_list_methods(self->router, self->listener, context->request, &methods);
        head_add(response, SLICE("Allow"), head_keep(response, &methods));
    }
    return decide_pass();
}

void routing_compile(struct listener_routing *self, struct arena *arena,
                     const struct listener_config *listener, struct report *report)
{
    const struct builtin **end = &self->builtins;

    self->listener = listener;
    for (size_t i = 0; i < COUNT_OF(builtin_compilers); i++) {
        struct builtin *builtin = builtin_compilers[i](arena, listener, report);
        if (builtin) {
            *end = builtin;
            end = &builtin->next;
        }
    }
}

void routing_finish(struct listener_routing *self, const struct router *router, const struct route *routes,
                    const struct route *default_route)
{
    static const struct filter_methods allow_methods = {.on_response = add_allow};

    self->routing = (struct routing){choose, &self->default_route};
    self->router = router;
    self->routes = routes;
    self->allow = (struct filter){&allow_methods, default_route->chain};
    self->default_route = *default_route;
    self->default_route.chain = &self->allow;
}
