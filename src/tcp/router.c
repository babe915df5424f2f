/* To the tree, a connection is a request for the root. So routes rank as they do in HTTP. */
#include "tcp/router.h"

#include "net/ip.h"
#include "route/hidden_check.h"
#include "route/reasons.h"
#include "route/ties.h"
#include "route/unguarded_check.h"

/* Those that the HTTP routes of one listener name. */
struct http_hosts {
    struct table exact, wildcards;
};

struct tcp_router {
    struct tree tree;
    struct http_hosts *http_hosts; /* by listener; empty unless it has both kinds of route */
    const struct entry **entries;
    size_t entry_count;
};

static void check_tie(struct ties *ties, const struct entry *entry, struct report *report)
{
    const struct entry *competitor = ties_find(ties, entry, report);

    if (competitor) {
        const struct section *own = &entry->route->section, *other = &competitor->route->section;
        report_error(report, own->origin,
                     "route \"%s\" matches the same connections as route \"%s\" at %s:%u; give one of them "
                     "another listener, host or match_client, or a priority",
                     own->name, other->name, other->origin.file, other->origin.line);
    }
}

static void add_http_hosts(struct http_hosts *hosts, struct arena *arena, const struct rule *rule)
{
    for (const struct host *host = rule->hosts; host && host->text; host = host->next)
        table_put(host->exact ? &hosts->exact : &hosts->wildcards, arena, host->name, (void *)host);
}

/* RFC 6066, section 3. */
static void check_name(const struct rule *rule, const struct host *host, struct report *report)
{
    struct ip ip;

    if (host->exact && (slice_starts_with(host->name, SLICE("[")) || ip_parse(&ip, host->name)))
        report_warning(report, rule->route->host->origin,
                       "host %s is matched with a TLS ClientHello, which never names an address; write a "
                       "name, or leave host out and choose by the listener's bind",
                       host->text);
}

static void add_rule(struct tcp_router *router, struct arena *arena, const struct config *config,
                     const struct rule *rule)
{
    if (rule->route->relays) {
        for (const struct host *host = rule->hosts; host; host = host->next)
            router->entries[router->entry_count++] =
                tree_add(&router->tree, arena, entry_make(rule, host, rule->patterns, 0));
        return;
    }
    for (size_t i = 0; i < config->listener_count; i++)
        if (config->listeners[i]->reads_hello && route_takes_listener(rule->route, config->listeners[i]))
            add_http_hosts(&router->http_hosts[i], arena, rule);
}

/* The route that passes all of the listener's clients for that host through, or NULL. */
static const struct route_config *find_taker(const struct tcp_router *router,
                                             const struct listener_config *listener, const struct host *host)
{
    struct head head = {0};
    struct request request = {.head = &head, .received = &head, .host = host->name};
    const struct route_config *route =
        host->exact && listener->reads_hello ? tcp_router_match(router, listener, &request) : NULL;

    return route && !route->match_client ? route : NULL;
}

static void check_http_rule(const struct tcp_router *router, const struct config *config,
                            const struct rule *rule, struct report *report)
{
    const struct route_config *taker = NULL;

    for (size_t i = 0; i < config->listener_count; i++) {
        const struct listener_config *listener = config->listeners[i];
        if (listener->redirect_https || !route_takes_listener(rule->route, listener))
            continue;
        for (const struct host *host = rule->hosts; host; host = host->next)
            if (!(taker = find_taker(router, listener, host)))
                return;
    }
    if (taker)
        report_warning(
            report, rule->route->section.origin,
            "route \"%s\" loses its clients to route \"%s\" at %s:%u, which passes TLS through for "
            "the same host; remove one of the two",
            rule->route->section.name, taker->section.name, taker->section.origin.file,
            taker->section.origin.line);
}

const struct tcp_router *tcp_router_compile(struct arena *arena, const struct config *config,
                                            const struct router *http, struct report *report)
{
    size_t count = 0;

    for (size_t i = 0; i < config->route_count; i++)
        if (config->routes[i]->relays)
            count += GREATER(setting_count(config->routes[i]->host), (size_t)1);
    if (!count || report->errors)
        return NULL;

    struct tcp_router *router = ARENA_NEW(arena, struct tcp_router);
    router->http_hosts = ARENA_ARRAY(arena, struct http_hosts, config->listener_count);
    router->entries = ARENA_ARRAY(arena, const struct entry *, count);
    for (size_t i = 0; i < config->route_count; i++)
        add_rule(router, arena, config, router_rule(http, config->routes[i]));

    struct ties ties = {.arena = arena};
    for (size_t i = 0; i < router->entry_count; i++) {
        check_name(router->entries[i]->rule, router->entries[i]->host, report);
        check_tie(&ties, router->entries[i], report);
    }
    if (!report->errors) {
        hidden_check(arena, config, router->entries, router->entry_count, report);
        unguarded_check(arena, router->entries, router->entry_count, report);
        for (size_t i = 0; i < config->route_count; i++)
            if (!config->routes[i]->relays)
                check_http_rule(router, config, router_rule(http, config->routes[i]), report);
    }
    return router;
}

/* The host of an HTTP route that is more exact than the winner's, or NULL. */
static const struct host *find_closer_host(const struct tcp_router *router, const struct tree_search *search)
{
    const struct http_hosts *hosts = &router->http_hosts[search->listener->section.index];
    struct slice domain = search->request->host;

    if (!search->winner || search->winner->host->exact)
        return NULL;

    const struct host *host = table_get(&hosts->exact, domain);
    while (!host && domain.length) {
        slice_cut(&domain, '.');
        if (domain.length > search->winner->host->name.length)
            host = table_get(&hosts->wildcards, domain);
    }
    return host;
}

static struct tree_search search_for(const struct tcp_router *router, const struct listener_config *listener,
                                     const struct request *request)
{
    struct tree_search search = {.listener = listener, .request = request, .path = SLICE("/")};

    tree_search(&router->tree, &search);
    return search;
}

const struct route_config *tcp_router_match(const struct tcp_router *router,
                                            const struct listener_config *listener,
                                            const struct request *request)
{
    if (!router)
        return NULL;

    struct tree_search search = search_for(router, listener, request);
    return search.winner && !find_closer_host(router, &search) ? search.winner->route : NULL;
}

void tcp_router_explain(const struct tcp_router *router, const struct listener_config *listener,
                        const struct request *request, struct buffer *out)
{
    if (!router)
        return;

    struct tree_search search = search_for(router, listener, request);
    if (search.winner && search.winner->host->text)
        buffer_printf(out, "the name %.*s in the ClientHello matches %s\n", SLICE_ARGUMENTS(request->host),
                      search.winner->host->text);
    if (search.winner)
        conditions_describe(search.winner->conditions, listener, request, out);
    reasons_against_rivals(&router->tree, &search, out);
}
