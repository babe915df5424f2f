#include "route/conditions.h"

static bool has_method(const struct conditions *conditions, size_t count, struct slice method)
{
    for (size_t i = 0; i < count; i++)
        if (slice_equal(conditions->methods[i], method))
            return true;
    return false;
}

static void compile_methods(struct arena *arena, struct conditions *conditions, struct report *report)
{
    conditions->methods = ARENA_ARRAY(arena, struct slice, setting_count(conditions->route->method) + 1);
    SETTING_EACH(setting, conditions->route->method) {
        char *upper = arena_copy(arena, slice_from(setting->text));
        for (char *c = upper; *c; c++)
            *c = (char)(*c >= 'a' && *c <= 'z' ? *c - ('a' - 'A') : *c);
        if (!is_token(slice_from(upper)) || strpbrk(upper, "*|"))
            report_error(report, setting->origin, "\"%s\" is not a method; write a list such as GET, POST",
                         setting->text);
        conditions->methods[conditions->method_count++] = slice_from(upper);
    }
    conditions->implies_head = has_method(conditions, conditions->method_count, SLICE("GET")) &&
                               !has_method(conditions, conditions->method_count, SLICE("HEAD"));
    if (conditions->implies_head)
        conditions->methods[conditions->method_count++] = SLICE("HEAD");
}

static void compile_criteria(struct regexes *regexes, struct conditions *conditions, struct report *report)
{
    const struct route_config *route = conditions->route;
    const struct setting *lines[CRITERION_KINDS] = {route->match_header, route->match_cookie,
                                                    route->match_query};
    size_t count = 0;

    for (enum criterion_kind kind = CRITERION_HEADER; kind < CRITERION_KINDS; kind++)
        count += setting_count(lines[kind]);
    conditions->criteria = ARENA_ARRAY(regexes->arena, struct criterion, count);
    for (enum criterion_kind kind = CRITERION_HEADER; kind < CRITERION_KINDS; kind++) {
        SETTING_EACH(line, lines[kind]) {
            struct criterion criterion = criterion_compile(regexes, kind, line, report);
            conditions->criteria[conditions->criterion_count++] = criterion;
            conditions->has_regexes |= criterion.regex != NULL;
        }
    }
}

const struct conditions *conditions_compile(struct regexes *regexes, const struct route_config *route,
                                            struct report *report)
{
    if (!route->match_header && !route->match_cookie && !route->match_query && !route->match_client &&
        !route->listener && !route->method)
        return NULL;

    struct conditions *conditions = ARENA_NEW(regexes->arena, struct conditions);
    conditions->route = route;
    compile_criteria(regexes, conditions, report);
    compile_methods(regexes->arena, conditions, report);
    conditions->clients = client_set_compile(regexes->arena, route->match_client, report);
    conditions->count =
        (unsigned)conditions->criterion_count + (route->listener != NULL) + (route->method != NULL);
    if (conditions->clients)
        conditions->count += (conditions->clients->range_count > 0) + conditions->clients->excludes;
    return conditions;
}

static bool takes_method(const struct conditions *conditions, struct slice method)
{
    return !conditions->method_count || has_method(conditions, conditions->method_count, method);
}

static bool takes_client(const struct conditions *conditions, const struct request *request)
{
    return !conditions->clients || client_set_has(conditions->clients, &request->ip);
}

/* One that fails settles it, even if another is left open. Sets `culprit` unless they all hold. */
static enum verdict judge_criteria(const struct conditions *conditions, const struct request *request,
                                   const struct criterion **culprit)
{
    enum verdict all = VERDICT_HOLDS;

    for (size_t i = 0; i < conditions->criterion_count && all != VERDICT_FAILS; i++) {
        enum verdict verdict = criterion_judge(&conditions->criteria[i], request);
        if (verdict != VERDICT_HOLDS) {
            all = verdict;
            *culprit = &conditions->criteria[i];
        }
    }
    return all;
}

enum verdict conditions_judge_but_method(const struct conditions *conditions,
                                         const struct listener_config *listener,
                                         const struct request *request)
{
    const struct criterion *culprit;

    if (!conditions)
        return VERDICT_HOLDS;
    if (!route_takes_listener(conditions->route, listener) || !takes_client(conditions, request))
        return VERDICT_FAILS;
    return judge_criteria(conditions, request, &culprit);
}

inline enum verdict conditions_judge(const struct conditions *conditions,
                                     const struct listener_config *listener, const struct request *request)
{
    if (conditions && !takes_method(conditions, request->head->method))
        return VERDICT_FAILS;
    return conditions_judge_but_method(conditions, listener, request);
}

bool conditions_share_listener(const struct route_config *a, const struct route_config *b)
{
    for (size_t i = 0; i < a->listener_count; i++)
        if (route_takes_listener(b, a->listeners[i]))
            return true;
    return !a->listener;
}

static bool methods_overlap(const struct conditions *a, const struct conditions *b)
{
    for (size_t i = 0; i < a->method_count - a->implies_head; i++)
        if (has_method(b, b->method_count - b->implies_head, a->methods[i]))
            return true;
    return !a->method_count || !b->method_count;
}

bool conditions_overlap(const struct conditions *a, const struct conditions *b)
{
    if (!a || !b)
        return true;
    for (size_t i = 0; i < a->criterion_count; i++)
        for (size_t j = 0; j < b->criterion_count; j++)
            if (criteria_contradict(&a->criteria[i], &b->criteria[j]))
                return false;
    return conditions_share_listener(a->route, b->route) && methods_overlap(a, b) &&
           client_sets_overlap(a->clients, b->clients);
}

static bool listeners_cover(const struct route_config *wide, const struct route_config *narrow,
                            const struct config *config)
{
    for (size_t i = 0; wide->listener && i < config->listener_count; i++)
        if (!route_takes_listener(wide, config->listeners[i]) &&
            (narrow ? route_takes_listener(narrow, config->listeners[i])
                    : config->listeners[i]->protocol == LISTENER_HTTP))
            return false;
    return true;
}

static bool methods_cover(const struct conditions *wide, const struct conditions *narrow)
{
    for (size_t i = 0; i < narrow->method_count; i++)
        if (!takes_method(wide, narrow->methods[i]))
            return false;
    return narrow->method_count || !wide->method_count;
}

static bool is_implied(const struct criterion *criterion, const struct conditions *conditions)
{
    for (size_t i = 0; i < conditions->criterion_count; i++)
        if (criterion_implies(&conditions->criteria[i], criterion))
            return true;
    return false;
}

bool conditions_cover(const struct conditions *wide, const struct conditions *narrow,
                      const struct config *config)
{
    static const struct conditions none;

    if (!wide)
        return true;
    narrow = narrow ? narrow : &none;
    for (size_t i = 0; i < wide->criterion_count; i++)
        if (!is_implied(&wide->criteria[i], narrow))
            return false;
    return methods_cover(wide, narrow) && listeners_cover(wide->route, narrow->route, config) &&
           client_set_covers(wide->clients, narrow->clients);
}

const struct criterion *conditions_first_regex(const struct conditions *conditions,
                                               const struct criterion *namesake)
{
    for (size_t i = 0; conditions && i < conditions->criterion_count; i++) {
        const struct criterion *criterion = &conditions->criteria[i];
        if (criterion_demands_regex(criterion) && (!namesake || criteria_share_name(criterion, namesake)))
            return criterion;
    }
    return NULL;
}

bool conditions_differ_in_regex(const struct conditions *a, const struct conditions *b)
{
    for (size_t i = 0; i < a->criterion_count; i++) {
        const struct criterion *own = &a->criteria[i], *other = conditions_first_regex(b, own);
        if (other && other->regex != own->regex && conditions_first_regex(a, own) == own)
            return true;
    }
    return false;
}

static void describe_values(struct buffer *out, const struct setting *settings)
{
    SETTING_EACH(setting, settings)
        buffer_printf(out, "%s %s", setting == settings ? "" : " or", setting->text);
}

static void describe_match(struct buffer *out, const char *key, struct slice value,
                           const struct setting *settings)
{
    if (!settings)
        return;
    buffer_printf(out, "%s %.*s matches", key, SLICE_ARGUMENTS(value));
    describe_values(out, settings);
    buffer_append_byte(out, '\n');
}

void conditions_describe(const struct conditions *conditions, const struct listener_config *listener,
                         const struct request *request, struct buffer *out)
{
    if (!conditions)
        return;
    describe_match(out, "listener", slice_from(listener->section.name), conditions->route->listener);
    describe_match(out, "method", request->head->method, conditions->route->method);
    if (conditions->clients) {
        buffer_printf(out, "client %.*s matches ", SLICE_ARGUMENTS(request->ip_text));
        client_set_describe(conditions->route->match_client, out);
        buffer_append_byte(out, '\n');
    }
    for (size_t i = 0; i < conditions->criterion_count; i++)
        buffer_printf(out, "%s %s holds\n", criterion_key(&conditions->criteria[i]),
                      conditions->criteria[i].line->text);
}

void conditions_describe_failure(const struct conditions *conditions, const struct listener_config *listener,
                                 const struct request *request, struct buffer *out)
{
    const struct criterion *culprit = NULL;
    enum verdict verdict = judge_criteria(conditions, request, &culprit);

    if (!route_takes_listener(conditions->route, listener)) {
        buffer_printf(out, "needs listener");
        describe_values(out, conditions->route->listener);
    } else if (!takes_client(conditions, request)) {
        buffer_printf(out, "needs ");
        client_set_describe(conditions->route->match_client, out);
        buffer_printf(out, ", but the client is %.*s", SLICE_ARGUMENTS(request->ip_text));
    } else if (culprit) {
        buffer_printf(out, "needs %s %s%s", criterion_key(culprit), culprit->line->text,
                      verdict == VERDICT_FAILS ? "" : ", which takes too much work to match");
    } else {
        buffer_printf(out, "needs method");
        describe_values(out, conditions->route->method);
    }
}
