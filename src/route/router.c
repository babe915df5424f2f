#include "route/router.h"

#include "http/target.h"
#include "route/path_variants.h"
#include "route/reasons.h"
#include "route/unguarded_check.h"

struct router {
    struct tree tree;
    struct path_ambiguity *ambiguity; /* NULL unless a route is guarded */
    struct rule *rules;               /* in the config's order */
    const struct entry **entries;
    size_t entry_count;
    bool has_guards, has_methods;
};

static const struct host *compile_hosts(struct arena *arena, const struct setting *settings,
                                        struct report *report)
{
    static const struct host any_host = {.name = {"", 0}};
    const struct host *hosts = NULL;

    SETTING_EACH(setting, settings) {
        char *lower = arena_copy(arena, slice_from(setting->text));
        struct host *host = ARENA_NEW(arena, struct host);
        *host = (struct host){.next = hosts, .text = setting->text, .exact = strncmp(lower, "*.", 2) != 0};
        for (char *c = lower; *c; c++)
            *c = ascii_lower(*c);
        if (authority_host(slice_from(lower + (host->exact ? 0 : 2)), &host->name))
            hosts = host;
        else
            report_error(
                report, setting->origin,
                "host \"%s\" is not a host name; write app.example.com or *.example.com, in ASCII and "
                "with no scheme or path",
                setting->text);
    }
    return settings ? hosts : &any_host;
}

static struct template_scope scope_of(struct arena *arena, const struct pattern *patterns)
{
    size_t count = 0;

    for (const struct pattern *pattern = patterns; pattern; pattern = pattern->next)
        count += pattern->parameter_count;
    if (!count)
        return (struct template_scope){0};

    struct slice *names = ARENA_ARRAY(arena, struct slice, count), *next = names;
    for (const struct pattern *pattern = patterns; pattern; pattern = pattern->next) {
        pattern_names(pattern, next);
        next += pattern->parameter_count;
    }
    return (struct template_scope){.parameters = names, .parameter_count = count};
}

static size_t deepest(const struct pattern *pattern)
{
    return pattern->regex ? 0 : pattern->segment_count;
}

static size_t count_entries(const struct rule *rule)
{
    size_t count = 0;

    for (const struct host *host = rule->hosts; host; host = host->next)
        for (const struct pattern *pattern = rule->patterns; pattern; pattern = pattern->next)
            count += deepest(pattern) - pattern->required_count + 1;
    return count;
}

static void report_tie(const struct entry *entry, const struct entry *competitor, struct report *report)
{
    const struct section *own = &entry->route->section, *other = &competitor->route->section;
    report_error(
        report, own->origin,
        "route \"%s\" matches %sthe same requests as route \"%s\" at %s:%u; give one of them another "
        "host, path or condition, or a priority",
        own->name, entry->conditions ? "some of " : "", other->name, other->origin.file, other->origin.line);
}

/* Without a report, no tie is looked for. */
static void add_entry(struct router *router, struct arena *arena, struct entry entry, struct report *ties)
{
    struct node *place = tree_place(&router->tree, arena, &entry);
    const struct entry *competitor = ties ? tree_find_tie(place, &entry) : NULL;

    if (competitor)
        report_tie(&entry, competitor, ties);
    router->entries[router->entry_count++] = tree_add(&router->tree, arena, place, entry);
}

static void add_entries(struct router *router, struct arena *arena, const struct rule *rule,
                        struct report *ties)
{
    for (const struct host *host = rule->hosts; host; host = host->next)
        for (const struct pattern *pattern = rule->patterns; pattern; pattern = pattern->next)
            for (size_t depth = pattern->required_count; depth <= deepest(pattern); depth++)
                add_entry(router, arena, entry_make(rule, host, pattern, depth), ties);
}

struct router *router_compile(struct arena *arena, const struct config *config, struct report *report)
{
    struct router *router = ARENA_NEW(arena, struct router);
    struct regexes regexes = {.arena = arena};
    /* After an error a route may lack the very key that sets it apart, and a tie would be no news. */
    bool whole = report->errors == 0;
    size_t entry_count = 0;

    router->rules = ARENA_ARRAY(arena, struct rule, config->route_count);
    for (size_t i = 0; i < config->route_count; i++) {
        struct rule *rule = &router->rules[i];
        rule->route = config->routes[i];
        rule->hosts = compile_hosts(arena, rule->route->host, report);
        rule->patterns = patterns_compile(&regexes, rule->route, report);
        rule->conditions = conditions_compile(arena, rule->route, report);
        rule->scope = scope_of(arena, rule->patterns);
        router->has_methods |= rule->route->method != NULL;
        entry_count += count_entries(rule);
    }
    router->entries = ARENA_ARRAY(arena, const struct entry *, entry_count);
    for (size_t i = 0; i < config->route_count; i++)
        add_entries(router, arena, &router->rules[i], whole ? report : NULL);
    return router;
}

const struct template_scope *router_scope(const struct router *router, const struct route_config *route)
{
    return &router->rules[route->section.index].scope;
}

void router_guard(struct router *router, const struct route_config *route, bool restricts)
{
    router->has_guards = router->rules[route->section.index].guarded = true;
    router->rules[route->section.index].restricted |= restricts;
}

void router_finish(struct router *router, struct arena *arena, struct report *report)
{
    if (!router->has_guards || report->errors)
        return;
    router->ambiguity = ARENA_NEW(arena, struct path_ambiguity);
    router->ambiguity->strict = &router->tree;
    for (size_t i = 0; i < router->entry_count; i++)
        path_ambiguity_add(router->ambiguity, arena, router->entries[i]);
    unguarded_check(arena, router->entries, router->entry_count, report);
}

struct method_list {
    struct tree_search search;
    struct buffer *text;
};

static bool is_listed(struct slice list, struct slice method)
{
    while (list.length)
        if (slice_equal(slice_trim(slice_cut(&list, ',')), method))
            return true;
    return false;
}

static void note_methods(struct tree_search *search, const struct entry *entry)
{
    struct buffer *text = CONTAINER_OF(search, struct method_list, search)->text;
    const struct conditions *conditions = entry->conditions;

    if (!conditions || !conditions_hold_but_method(conditions, search->listener, search->request))
        return;
    for (size_t i = 0; i < conditions->method_count; i++)
        if (!is_listed(buffer_slice(text), conditions->methods[i]))
            buffer_printf(text, "%s%.*s", buffer_length(text) ? ", " : "",
                          SLICE_ARGUMENTS(conditions->methods[i]));
}

void router_list_methods(const struct router *router, const struct listener_config *listener,
                         const struct request *request, struct buffer *out)
{
    struct method_list list = {{listener, request, request->path, .observe = note_methods}, out};

    tree_search(&router->tree, &list.search);
}

static enum http_error error_without_winner(const struct router *router, const struct tree_search *search)
{
    struct buffer methods = {0};

    if (router->has_methods)
        router_list_methods(router, search->listener, search->request, &methods);

    enum http_error error = buffer_length(&methods) ? HTTP_ERROR_METHOD : HTTP_ERROR_NO_ROUTE;
    buffer_clear(&methods);
    return error;
}

static struct conflict decide(const struct router *router, struct tree_search *search)
{
    if (path_hides_dots(search->path))
        return (struct conflict){.error = HTTP_ERROR_HIDDEN_DOTS};
    tree_search(&router->tree, search);
    if (search->error || !search->winner)
        return (struct conflict){.error =
                                     search->error ? search->error : error_without_winner(router, search)};
    return router->ambiguity ? path_ambiguity_check(router->ambiguity, search) : (struct conflict){0};
}

const struct route_config *router_match(const struct router *router, const struct listener_config *listener,
                                        struct request *request, enum http_error *error)
{
    struct tree_search search = {.listener = listener, .request = request, .path = request->path};

    if ((*error = decide(router, &search).error))
        return NULL;
    ASSERT(search.winner);
    if (search.winner->captures && !pattern_capture(search.winner->pattern, request)) {
        *error = HTTP_ERROR_OVERLOADED;
        return NULL;
    }
    request->prefix_length = search.winner->kind == PATTERN_PREFIX ? (uint32_t)search.matched_length : 0;
    request->route_index = search.winner->route_index;
    return search.winner->route;
}

void router_explain(const struct router *router, const struct listener_config *listener,
                    const struct request *request, struct buffer *out)
{
    struct tree_search search = {.listener = listener, .request = request, .path = request->path};
    struct conflict conflict = decide(router, &search);

    out->failed |= conflict.error == HTTP_ERROR_OVERLOADED;
    if (conflict.competitor)
        reasons_for_conflict(&search, &conflict, out);
    if (!conflict.error)
        reasons_for_winner(&search, out);
    if (!conflict.error || conflict.error == HTTP_ERROR_METHOD || conflict.error == HTTP_ERROR_NO_ROUTE)
        reasons_against_rivals(&router->tree, &search, out);
}
