#include "route/unmeetable_check.h"

#include "http/target.h"

struct line {
    const struct line *next;
    const struct criterion *criterion;
};

/* The latest comes first. */
struct namesakes {
    const struct line *all, *affirming;
};

struct inspection {
    struct arena *arena;
    struct report *report;
    const struct rule *rule;
    struct table namesakes; /* of the rule's lines so far, by subject */
    bool some_listener_trusts;
    bool redirects_within; /* such a request is routed again, with our own X-Forwarded-* */
};

static bool may_see_forwarding(const struct inspection *inspection)
{
    const struct route_config *route = inspection->rule->route;

    for (size_t i = 0; i < route->listener_count; i++)
        if (route->listeners[i]->trusted_proxies)
            return true;
    return inspection->redirects_within || (!route->listener && inspection->some_listener_trusts);
}

/* Each of the next four says why no request satisfies the criterion, and what to do; or gives NULL. */
static const char *fault_of_host(const struct inspection *inspection, const struct criterion *criterion)
{
    const struct host *hosts = inspection->rule->hosts;
    struct host named = {.text = criterion->line->text, .exact = true};

    if (criterion->negated && !criterion->value.data && !criterion->regex && hosts->text)
        return "contradicts host; remove one of them";
    if (!criterion_demands_value(criterion) || !criterion->value.length || slice_find(criterion->value, '%'))
        return NULL;
    if (!authority_host(criterion->value, &named.name))
        return "names no host that a request may have; write host = NAME instead";
    named.name = slice_lower(named.name, arena_copy(inspection->arena, named.name));
    for (const struct host *host = hosts; host; host = host->next)
        if (host_covers(host, &named))
            return NULL;
    return "contradicts host; remove this line, and list the name in host";
}

static const char *fault_of_field(const struct inspection *inspection, const struct criterion *criterion)
{
    enum field_id id = field_identify(criterion->name);

    if (id == FIELD_HOST)
        return fault_of_host(inspection, criterion);
    if (criterion->negated)
        return NULL;
    if (id != FIELD_UPGRADE && fields_with(TRAIT_HOP) & FIELD_BIT(id))
        return "asks for a field that is dropped before routing, since it describes one connection; remove "
               "the line, or for WebSockets match Upgrade";
    if (fields_with(TRAIT_FORWARDING) & FIELD_BIT(id) && !may_see_forwarding(inspection))
        return "asks for a field that is dropped before routing, unless a trusted proxy sent it; set the "
               "listener's trusted_proxies, or choose by match_client or listener";
    return NULL;
}

static const char *fault_among_lines(const struct inspection *inspection, const struct criterion *criterion)
{
    const struct namesakes *earlier = table_get(&inspection->namesakes, criterion->subject);
    const struct criterion *other = NULL;

    if (!earlier)
        return NULL;
    for (const struct line *line = criterion->negated ? earlier->affirming : earlier->all; line;
         line = line->next)
        if (criteria_contradict(line->criterion, criterion))
            other = line->criterion;
    if (!other)
        return NULL;
    return arena_printf(
        inspection->arena, "contradicts \"%s\" at line %u, and every line must hold; remove one%s",
        other->line->text, other->line->origin.line,
        other->negated || criterion->negated ? "" : ", or write alternatives as Name ~ ^(a|b)$");
}

static const char *fault_of(const struct inspection *inspection, const struct criterion *criterion)
{
    const char *fault = criterion->kind == CRITERION_HEADER ? fault_of_field(inspection, criterion) : NULL;

    if (criterion->kind == CRITERION_COOKIE && !criterion->negated && slice_find(criterion->value, ';'))
        return "has a semicolon, which ends a cookie; write a line for each cookie";
    return fault ? fault : fault_among_lines(inspection, criterion);
}

static void prepend(struct arena *arena, const struct line **list, const struct criterion *criterion)
{
    struct line *line = ARENA_NEW(arena, struct line);

    *line = (struct line){*list, criterion};
    *list = line;
}

static void remember(struct inspection *inspection, const struct criterion *criterion)
{
    struct namesakes *namesakes = table_get(&inspection->namesakes, criterion->subject);

    if (!namesakes) {
        namesakes = ARENA_NEW(inspection->arena, struct namesakes);
        table_put(&inspection->namesakes, inspection->arena, criterion->subject, namesakes);
    }
    prepend(inspection->arena, &namesakes->all, criterion);
    if (!criterion->negated)
        prepend(inspection->arena, &namesakes->affirming, criterion);
}

static void check_criteria(struct inspection *inspection, const struct conditions *conditions)
{
    inspection->namesakes = (struct table){0};
    for (size_t i = 0; i < conditions->criterion_count; i++) {
        const struct criterion *criterion = &conditions->criteria[i];
        const char *fault = fault_of(inspection, criterion);
        if (fault)
            report_warning(inspection->report, criterion->line->origin,
                           "route \"%s\" is never chosen: %s \"%s\" %s", conditions->route->section.name,
                           criterion_key(criterion), criterion->line->text, fault);
        remember(inspection, criterion);
    }
}

static void check_clients(const struct conditions *conditions, struct report *report)
{
    const struct client_set *clients = conditions->clients;

    if (client_set_is_empty(clients)) {
        report_warning(report, conditions->route->match_client->origin,
                       "route \"%s\" is never chosen: match_client leaves no client, since a line with not "
                       "always prevails; narrow what it excludes",
                       conditions->route->section.name);
        return;
    }
    for (const struct client_range *range = clients->ranges; range < clients->ranges + clients->range_count;
         range++)
        if (!client_set_has_some_of(clients, &range->cidr))
            report_warning(
                report, range->line->origin,
                "match_client \"%.*s\" matches no client, since a line with not excludes all of it; "
                "remove it, or narrow that line",
                SLICE_ARGUMENTS(range->text));
}

static void check_methods(const struct route_config *route, struct report *report)
{
    SETTING_EACH(method, route->method)
        if (slice_equal_nocase(slice_from(method->text), SLICE("CONNECT")))
            report_warning(report, method->origin,
                           "method \"%s\" matches no request, since it is refused before routing; remove it",
                           method->text);
}

static const char *fault_of_pattern(const struct pattern *pattern)
{
    if (pattern->regex && !regex_may_start_with(pattern->regex, '/') &&
        !regex_may_start_with(pattern->regex, '*'))
        return "a path starts with a slash; write ^/ and leave out any scheme and host";
    if (pattern->regex && strstr(pattern->text, "//") && !strpbrk(pattern->text, "|?*{[\\"))
        return "repeated slashes are merged first; write one";
    for (size_t i = 0; i < pattern->segment_count; i++)
        if (pattern->segments[i].constraint && regex_needs(pattern->segments[i].constraint, '/'))
            return "a parameter is one segment, which has no slash; use {name:*} or path_regex";
    return NULL;
}

static void check_rule(struct inspection *inspection)
{
    const struct rule *rule = inspection->rule;

    for (const struct pattern *pattern = rule->patterns; pattern; pattern = pattern->next) {
        const char *fault = fault_of_pattern(pattern);
        if (fault)
            report_warning(inspection->report, pattern->origin, "%s \"%s\" matches no request, since %s",
                           pattern_key(pattern->kind), pattern->text, fault);
    }
    if (!rule->conditions)
        return;
    check_methods(rule->route, inspection->report);
    check_criteria(inspection, rule->conditions);
    if (rule->conditions->clients)
        check_clients(rule->conditions, inspection->report);
}

void unmeetable_check(struct arena *arena, const struct config *config, const struct rule *rules,
                      struct report *report)
{
    struct inspection inspection = {.arena = arena, .report = report};

    for (size_t i = 0; i < config->listener_count; i++)
        inspection.some_listener_trusts |= config->listeners[i]->trusted_proxies != NULL;
    for (size_t i = 0; i < config->route_count; i++)
        inspection.redirects_within |= config->routes[i]->accel_redirect || config->routes[i]->intercept;
    for (size_t i = 0; i < config->route_count; i++) {
        inspection.rule = &rules[i];
        check_rule(&inspection);
    }
}
