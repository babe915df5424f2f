/*
 * A backend may resolve dot segments before it applies its quirks, after that, both or never, and each time
 * in one of several ways. Every such reading is routed.
 */
#include "route/raw_path.h"

#include "http/target.h"
#include "route/path_variants.h"

/* An object's key has a few. A path that is made to have more is refused. */
enum { MOST_READINGS = 256 };

struct check {
    const struct path_ambiguity *ambiguity;
    const struct tree_search *first;
    struct buffer *reading;
    unsigned quirks, readings;
};

typedef struct conflict step(struct check *check, struct slice path);

void raw_path_check_config(const struct route_config *route, struct report *report)
{
    const char *other = route->files ? "files" : route->rewrite ? "rewrite" : NULL;

    if (route->raw_path && (other || route->strip_prefix))
        report_error(
            report, config_origin(&route->section, &route->raw_path),
            "raw_path cannot stand beside %s, which needs a path without dot segments; set raw_path = "
            "off in route \"%s\"",
            other ? other : "strip_prefix", route->section.name);
}

static struct conflict judge(struct check *check, struct slice path)
{
    if (++check->readings > MOST_READINGS)
        return (struct conflict){.error = HTTP_ERROR_PATH_TOO_COSTLY};

    struct conflict conflict =
        path_ambiguity_check_same_route(check->ambiguity, check->first, check->quirks, path);
    if (conflict.error == HTTP_ERROR_AMBIGUOUS_PATH && check->reading)
        buffer_append(check->reading, path);
    return conflict;
}

static struct conflict follow(struct check *check, struct buffer *path, step *next)
{
    struct conflict conflict =
        path->failed ? (struct conflict){.error = HTTP_ERROR_OVERLOADED} : next(check, buffer_slice(path));

    buffer_clear(path);
    return conflict;
}

/* The path as it is, and then resolved in each way that could make a difference to it. */
static struct conflict follow_resolutions(struct check *check, struct slice path, step *next)
{
    struct conflict conflict = next(check, path);
    unsigned all = path_dot_quirks(path), quirks = 0;

    if (conflict.error || !path_has_dot_segment(path))
        return conflict;
    do {
        struct buffer resolved = {0};
        path_append_resolved(&resolved, path, quirks);
        conflict = follow(check, &resolved, next);
        quirks = next_subset(quirks, all);
    } while (quirks && !conflict.error);
    return conflict;
}

static struct conflict resolve_late(struct check *check, struct slice path)
{
    return follow_resolutions(check, path, judge);
}

static struct conflict apply_quirks(struct check *check, struct slice path)
{
    unsigned all = path_ambiguity_quirks(check->ambiguity, path);
    struct conflict conflict;

    check->quirks = 0;
    do {
        struct buffer variant = {0};
        path_write_variant(path, check->quirks, &variant);
        conflict = follow(check, &variant, resolve_late);
        check->quirks = next_subset(check->quirks, all);
    } while (check->quirks && !conflict.error);
    return conflict;
}

struct conflict raw_path_check(const struct path_ambiguity *ambiguity, const struct tree_search *first,
                               struct slice raw, struct buffer *reading)
{
    return follow_resolutions(&(struct check){ambiguity, first, .reading = reading}, raw, apply_quirks);
}
