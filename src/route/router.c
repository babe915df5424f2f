#include "route/router.h"

#include "base/table.h"
#include "http/target.h"

enum { LONGEST_SEGMENT = 255 };

struct entry {
    struct entry *next;
    const struct route_config *route;
};

/* A path prefix under one host. */
struct node {
    struct table children; /* by decoded segment */
    struct entry *entries;
};

struct router {
    struct table exact_hosts;
    struct table wildcard_hosts; /* by what follows "*." */
    struct node any_host;
};

struct builder {
    struct arena *arena;
    struct report *report;
    const struct route_config *route;
};

static bool names_listener(const struct route_config *route, const struct listener_config *listener)
{
    for (size_t i = 0; i < route->listener_count; i++)
        if (route->listeners[i] == listener)
            return true;
    return false;
}

static bool tie(const struct route_config *a, const struct route_config *b)
{
    for (size_t i = 0; i < a->listener_count; i++)
        if (names_listener(b, a->listeners[i]))
            return true;
    return !a->listener && !b->listener;
}

static struct node *child_of(struct arena *arena, struct table *table, struct slice key)
{
    struct node *node = table_get(table, key);

    if (!node)
        table_put(table, arena, key, node = ARENA_NEW(arena, struct node));
    return node;
}

static void add_entry(const struct builder *builder, struct node *node)
{
    const struct route_config *route = builder->route;

    for (const struct entry *entry = node->entries; entry; entry = entry->next) {
        const struct section *other = &entry->route->section;
        if (entry->route == route)
            return;
        if (tie(entry->route, route)) {
            report_error(builder->report, route->section.origin,
                         "route \"%s\" matches the same requests as route \"%s\" at %s:%u; give one of them "
                         "another host, path or listener",
                         route->section.name, other->name, other->origin.file, other->origin.line);
            return;
        }
    }
    struct entry *entry = ARENA_NEW(builder->arena, struct entry);
    *entry = (struct entry){node->entries, route};
    node->entries = entry;
}

static const char *path_fault(struct slice path)
{
    if (!slice_starts_with(path, SLICE("/")))
        return "does not start with a slash; add one";
    if (slice_find(path, '?') || slice_find(path, '#'))
        return "has a query or a fragment; give the path alone";
    if (slice_find(path, '*') || slice_find(path, '{'))
        return "has a pattern; a path is a prefix, so /api already covers all below it";
    if (!target_is_clean(path))
        return "has a blank; write %20 for one, or repeat the key for another path";
    if (path_has_dot_segment(path))
        return "has a dot segment, which no request keeps; leave it out";
    for (struct slice segment; path_next_segment(&path, &segment);)
        if (segment.length > LONGEST_SEGMENT)
            return "has a segment of more than 255 bytes; shorten it";
    return NULL;
}

static void add_path(const struct builder *builder, struct node *node, const struct setting *setting)
{
    struct slice path = slice_from(setting->text);
    const char *fault = path_fault(path);

    if (fault) {
        report_error(builder->report, setting->origin, "path \"%s\" %s", setting->text, fault);
        return;
    }
    for (struct slice segment; path_next_segment(&path, &segment);) {
        char *decoded = ARENA_ARRAY(builder->arena, char, segment.length);
        node = child_of(builder->arena, &node->children,
                        (struct slice){decoded, percent_decode(segment, decoded)});
    }
    add_entry(builder, node);
}

static void add_paths(const struct builder *builder, struct node *root)
{
    if (!builder->route->path)
        add_entry(builder, root);
    SETTING_EACH(path, builder->route->path)
        add_path(builder, root, path);
}

static void add_host(const struct builder *builder, struct router *router, const struct setting *setting)
{
    char *lower = arena_copy(builder->arena, slice_from(setting->text));
    bool wildcard = strncmp(lower, "*.", 2) == 0;
    struct slice host;

    for (char *c = lower; *c; c++)
        *c = ascii_lower(*c);
    if (authority_host(slice_from(lower + (wildcard ? 2 : 0)), &host))
        add_paths(builder,
                  child_of(builder->arena, wildcard ? &router->wildcard_hosts : &router->exact_hosts, host));
    else
        report_error(builder->report, setting->origin,
                     "host \"%s\" is not a host name; write app.example.com or *.example.com, in ASCII and "
                     "with no scheme or path",
                     setting->text);
}

const struct router *router_compile(struct arena *arena, const struct config *config, struct report *report)
{
    struct router *router = ARENA_NEW(arena, struct router);
    /* After an error a route may lack the very key that sets it apart, and a tie would be no news. */
    bool whole = report->errors == 0;

    for (size_t i = 0; i < config->route_count; i++) {
        struct builder builder = {arena, report, config->routes[i]};
        if (!whole)
            *router = (struct router){0};
        if (!builder.route->host)
            add_paths(&builder, &router->any_host);
        SETTING_EACH(host, builder.route->host)
            add_host(&builder, router, host);
    }
    return router;
}

/* A route that names the listener is more specific than one that takes all. */
static const struct route_config *match_node(const struct node *node, const struct listener_config *listener)
{
    const struct route_config *found = NULL;

    for (const struct entry *entry = node->entries; entry; entry = entry->next) {
        if (!entry->route->listener)
            found = entry->route;
        else if (names_listener(entry->route, listener))
            return entry->route;
    }
    return found;
}

static const struct node *descend(const struct node *node, struct slice *path)
{
    char decoded[3 * LONGEST_SEGMENT];
    struct slice segment;

    if (!node->children.count || !path_next_segment(path, &segment) || segment.length > sizeof decoded)
        return NULL;
    if (slice_find(segment, '%'))
        segment = (struct slice){decoded, percent_decode(segment, decoded)};
    return table_get(&node->children, segment);
}

static const struct route_config *match_path(const struct node *node, const struct listener_config *listener,
                                             struct request *request)
{
    const struct route_config *longest = NULL;
    struct slice path = request->path;

    for (; node; node = descend(node, &path)) {
        const struct route_config *route = match_node(node, listener);
        if (route) {
            longest = route;
            request->prefix_length = (uint32_t)(request->path.length - path.length);
        }
    }
    return longest;
}

const struct route_config *router_match(const struct router *router, const struct listener_config *listener,
                                        struct request *request)
{
    const struct route_config *route =
        match_path(table_get(&router->exact_hosts, request->host), listener, request);

    for (struct slice domain = request->host; !route && router->wildcard_hosts.count && domain.length;) {
        slice_cut(&domain, '.');
        route = match_path(table_get(&router->wildcard_hosts, domain), listener, request);
    }
    return route ? route : match_path(&router->any_host, listener, request);
}

static void explain_key(struct buffer *out, const char *key, struct slice value,
                        const struct setting *settings)
{
    buffer_printf(out, "%s %.*s matches", key, SLICE_ARGUMENTS(value));
    if (!settings)
        buffer_printf(out, ", as any %s does", key);
    SETTING_EACH(setting, settings)
        buffer_printf(out, "%s %s", setting == settings ? "" : " or", setting->text);
    buffer_append_byte(out, '\n');
}

void router_explain(const struct router *router, const struct listener_config *listener,
                    struct request *request, struct buffer *out)
{
    const struct route_config *route = router_match(router, listener, request);

    explain_key(out, "host", request->host, route->host);
    explain_key(out, "path", request->path, route->path);
    if (route->listener)
        explain_key(out, "listener", slice_from(listener->section.name), route->listener);
    buffer_printf(out, "no route with a more exact host or a longer path matches\n");
}
