#include "route/router.h"

#include "http/target.h"
#include "route/bypass.h"
#include "route/hidden_check.h"
#include "route/path_variants.h"
#include "route/raw_path.h"
#include "route/reasons.h"
#include "route/ties.h"
#include "route/unguarded_check.h"
#include "route/unmeetable_check.h"
#include "route/user_check.h"

struct router {
    const struct config *config;
    struct tree tree;
    struct path_ambiguity *ambiguity; /* NULL unless a route is guarded or has raw_path */
    struct rule *rules;               /* in the config's order */
    const struct entry **entries;
    size_t entry_count;
    bool has_guards, has_methods, has_raw_paths;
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

static void add_entries(struct router *router, struct arena *arena, const struct rule *rule)
{
    for (const struct host *host = rule->hosts; host; host = host->next)
        for (const struct pattern *pattern = rule->patterns; pattern; pattern = pattern->next)
            for (size_t depth = pattern->required_count; depth <= deepest(pattern); depth++)
                router->entries[router->entry_count++] =
                    tree_add(&router->tree, arena, entry_make(rule, host, pattern, depth));
}

struct review {
    const struct router *router;
    struct report *report;
    struct arena scratch; /* what the checks build is of no use to requests */
};

static void run_review(const struct router *router, struct arena *arena, struct report *report,
                       void (*checks)(void *review))
{
    struct review review = {.router = router, .report = report};
    bool finished = arena_try(&review.scratch, checks, &review);

    arena_free(&review.scratch);
    if (!finished)
        arena_give_up(arena);
}

static void find_ties(void *context)
{
    struct review *review = context;
    const struct router *router = review->router;
    struct ties ties = {.arena = &review->scratch};

    for (size_t i = 0; i < router->entry_count; i++) {
        const struct entry *competitor = ties_find(&ties, router->entries[i], review->report);
        if (competitor)
            report_tie(router->entries[i], competitor, review->report);
    }
}

struct router *router_compile(struct arena *arena, const struct config *config, struct report *report)
{
    struct router *router = ARENA_NEW(arena, struct router);
    struct regexes regexes = {.arena = arena};
    struct access_table accesses = {.arena = arena};
    /* After an error a route may lack the very key that sets it apart, and a tie would be no news. */
    bool whole = report->errors == 0;
    size_t entry_count = 0;

    router->config = config;
    router->rules = ARENA_ARRAY(arena, struct rule, config->route_count);
    for (size_t i = 0; i < config->route_count; i++) {
        struct rule *rule = &router->rules[i];
        rule->route = config->routes[i];
        rule->hosts = compile_hosts(arena, rule->route->host, report);
        rule->patterns = patterns_compile(&regexes, rule->route, report);
        rule->conditions = conditions_compile(&regexes, rule->route, report);
        rule->scope = patterns_scope(arena, rule->patterns);
        rule->access = access_of(&accesses, rule->route);
        raw_path_check_config(rule->route, report);
        user_check(rule, report);
        if (rule->route->relays)
            continue;
        router->has_guards |= rule->access != NULL;
        router->has_raw_paths |= rule->route->raw_path;
        router->has_methods |= rule->route->method != NULL;
        entry_count += count_entries(rule);
    }
    router->entries = ARENA_ARRAY(arena, const struct entry *, entry_count);
    for (size_t i = 0; i < config->route_count; i++)
        if (!config->routes[i]->relays)
            add_entries(router, arena, &router->rules[i]);
    if (whole)
        run_review(router, arena, report, find_ties);
    return router;
}

const struct template_scope *router_scope(const struct router *router, const struct route_config *route)
{
    return &router->rules[route->section.index].scope;
}

const struct rule *router_rule(const struct router *router, const struct route_config *route)
{
    return &router->rules[route->section.index];
}

void router_restrict(struct router *router, const struct route_config *route)
{
    struct rule *rule = &router->rules[route->section.index];

    ASSERT(rule->access);
    rule->restricted = true;
}

static void find_warnings(void *context)
{
    struct review *review = context;
    const struct router *router = review->router;

    unmeetable_check(&review->scratch, router->config, router->rules, review->report);
    hidden_check(&review->scratch, router->config, router->entries, router->entry_count, review->report);
    if (router->has_guards)
        unguarded_check(&review->scratch, router->entries, router->entry_count, review->report);
}

void router_finish(struct router *router, struct arena *arena, struct report *report)
{
    if (report->errors)
        return;
    run_review(router, arena, report, find_warnings);
    tree_finish(&router->tree, arena);
    if (!router->has_guards && !router->has_raw_paths)
        return;
    router->ambiguity = ARENA_NEW(arena, struct path_ambiguity);
    router->ambiguity->strict = &router->tree;
    for (size_t i = 0; i < router->entry_count; i++)
        path_ambiguity_add(router->ambiguity, arena, router->entries[i]);
    tree_finish(&router->ambiguity->caseless, arena);
}

struct claim {
    struct tree_search search;
    const struct entry *best;
};

static void note_claim(struct tree_search *search, const struct entry *entry)
{
    struct claim *claim = CONTAINER_OF(search, struct claim, search);

    if (entry->kind != PATTERN_REGEX &&
        conditions_share_listener(entry->route, search->request->route_config) &&
        (!claim->best || entry_compare(entry, claim->best) > 0))
        claim->best = entry;
}

bool router_is_claimed(const struct router *router, const struct request *request, struct slice path)
{
    struct claim claim = {.search = {.request = request, .path = path, .observe = note_claim}};

    if (path.length)
        tree_search(&router->tree, &claim.search);
    return claim.best && claim.best->depth && claim.best->route != request->route_config;
}

const struct route_config *router_find_bypassed(const struct router *router, const struct request *request,
                                                struct slice path, enum http_error *error)
{
    if (!router->has_guards)
        return NULL;

    const struct rule *taken = &router->rules[request->route_index];
    const struct route_config *route = taken->route, *bypassed = NULL;
    size_t count = route->listener ? route->listener_count : router->config->listener_count;
    struct request unedited = *request;

    if (!request->restarted)
        unedited.head = request->received;
    for (size_t i = 0; i < count && !bypassed && !*error; i++) {
        struct tree_search search = {.listener =
                                         route->listener ? route->listeners[i] : router->config->listeners[i],
                                     .request = &unedited,
                                     .path = path};
        if (search.listener->protocol == LISTENER_HTTP)
            bypassed = bypass_find(&router->tree, taken, &search);
        *error = search.error;
    }
    return bypassed;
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

    if (!conditions ||
        conditions_judge_but_method(conditions, search->listener, search->request) != VERDICT_HOLDS)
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
    /* The order of the methods is of no account here. */
    struct method_list list = {{search->listener, search->request, search->request->path,
                                .observe = note_methods, .observes_few = true},
                               &methods};

    if (router->has_methods)
        tree_search(&router->tree, &list.search);

    enum http_error error = buffer_length(&methods) ? HTTP_ERROR_METHOD : HTTP_ERROR_NO_ROUTE;
    if (methods.failed)
        error = HTTP_ERROR_OVERLOADED;
    buffer_clear(&methods);
    return error;
}

/*
 * A backend that decodes an opaque host may cut it at any escape, and one that decodes twice or maps Unicode
 * may make any name of it. None of that may be a name that routes tell apart.
 */
static bool may_name_other_host(const struct tree *tree, struct slice host)
{
    if (!tree->exact_hosts.count && !tree->wildcard_hosts.count)
        return false;
    while (host.data) {
        struct slice piece = slice_cut(&host, '%');
        while (piece.length && slice_end(piece)[-1] == '.')
            piece.length--;
        if (tree_has_host(tree, piece))
            return true;
        if (host.data && (host.data[0] >= '8' || slice_starts_with(host, SLICE("25"))))
            return true;
        if (host.data)
            host = slice_skip(host, 2);
    }
    return false;
}

static bool has_raw_path(const struct router *router, const struct tree_search *search)
{
    return router->has_raw_paths && !search->error && search->winner && search->winner->route->raw_path;
}

/* `raw_reading` is as for raw_path_check. */
static struct conflict decide(const struct router *router, struct tree_search *search,
                              struct buffer *raw_reading)
{
    const struct request *request = search->request;

    if (router->has_guards && request_host_is_opaque(request) &&
        may_name_other_host(&router->tree, request->host))
        return (struct conflict){.error = HTTP_ERROR_BAD_HOST};
    tree_search(&router->tree, search);
    if (has_raw_path(router, search) && path_hides_dots(request_raw_path(request)))
        return raw_path_check(router->ambiguity, search, request_raw_path(request), raw_reading);
    if (path_hides_dots(search->path))
        return (struct conflict){.error = HTTP_ERROR_HIDDEN_DOTS};
    if (search->error || !search->winner)
        return (struct conflict){.error =
                                     search->error ? search->error : error_without_winner(router, search)};
    return router->has_guards ? path_ambiguity_check(router->ambiguity, search) : (struct conflict){0};
}

const struct route_config *router_match(const struct router *router, const struct listener_config *listener,
                                        struct request *request, enum http_error *error)
{
    struct tree_search search = {.listener = listener, .request = request, .path = request->path};

    if ((*error = decide(router, &search, NULL).error))
        return NULL;
    ASSERT(search.winner);
    if ((search.winner->captures && !pattern_capture(search.winner->pattern, request)) ||
        (has_raw_path(router, &search) && !request_keep_raw_path(request))) {
        *error = HTTP_ERROR_OVERLOADED;
        return NULL;
    }
    request->prefix_length = search.winner->kind == PATTERN_PREFIX ? search.matched_length : 0;
    request->route_index = search.winner->route_index;
    return search.winner->route;
}

void router_explain(const struct router *router, const struct listener_config *listener,
                    const struct request *request, struct buffer *out)
{
    struct tree_search search = {.listener = listener, .request = request, .path = request->path};
    struct buffer raw_reading = {0};
    struct conflict conflict = decide(router, &search, &raw_reading);

    out->failed |= conflict.error == HTTP_ERROR_OVERLOADED || raw_reading.failed;
    if (conflict.error == HTTP_ERROR_AMBIGUOUS_PATH)
        reasons_for_conflict(&search, &conflict, buffer_slice(&raw_reading), out);
    buffer_clear(&raw_reading);
    if (conflict.error == HTTP_ERROR_BAD_HOST)
        buffer_printf(out, "decoded, the host could be read as one that a route names\n");
    if (conflict.error == HTTP_ERROR_VALUE_TOO_COSTLY && search.verdict == VERDICT_TOO_COSTLY)
        reasons_for_doubt(&search, out);
    if (!conflict.error)
        reasons_for_winner(&search, out);
    if (!conflict.error || conflict.error == HTTP_ERROR_METHOD || conflict.error == HTTP_ERROR_NO_ROUTE)
        reasons_against_rivals(&router->tree, &search, out);
}
