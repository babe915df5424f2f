/* One way into a route: one of its hosts, with one of its paths. Entries compete for a request. */
#pragma once

#include "request/template.h"
#include "route/access.h"
#include "route/conditions.h"
#include "route/pattern.h"

struct host {
    const struct host *next; /* of the same route */
    const char *text;        /* NULL for a route that names none */
    struct slice name;       /* in lower case, and of a wildcard what follows "*." */
    bool exact;
};

/* Whether `wide` takes every name that `narrow` does. */
bool host_covers(const struct host *wide, const struct host *narrow);

/* A route's keys for matching, compiled. */
struct rule {
    const struct route_config *route;
    const struct host *hosts;
    const struct pattern *patterns;
    const struct conditions *conditions;
    struct template_scope scope;
    const struct access *access;
    bool restricted; /* it has access rules, and not only a rate limit or an error for an answer */
};

/* What may follow an entry's segments. */
enum ending { ENDING_NONE = 1, ENDING_SLASH = 2, ENDING_MORE = 4, ENDING_ANY = 7 };

/* What a request that it wins needs comes first, in one cache line. */
struct entry {
    const struct entry *next; /* at the same place in the tree */
    const struct route_config *route;
    const struct conditions *conditions;
    int64_t priority;
    uint64_t shape;     /* two bits for each segment, from the top: literal, constrained, or any */
    uint16_t host_rank; /* higher is more specific */
    uint8_t kind;       /* of its pattern */
    uint8_t depth;      /* in segments, which optional parameters vary */
    uint8_t endings;
    bool captures;
    uint32_t route_index;

    const struct rule *rule;
    const struct host *host;
    const struct pattern *pattern;
    const struct node *place; /* in the tree */
};

/* What can set two entries apart, the weightiest first. */
enum merit {
    MERIT_PRIORITY = 1,
    MERIT_HOST,
    MERIT_KIND,
    MERIT_REGEX_ORDER,
    MERIT_LENGTH,
    MERIT_SHAPE,
    MERIT_CONDITIONS,
    MERIT_NAMED_HEAD,
    MERIT_VALUE_REGEX_ORDER,
};

struct entry entry_make(const struct rule *rule, const struct host *host, const struct pattern *pattern,
                        size_t depth);

/* How many of its pattern's segments each of its requests has. */
static inline size_t entry_known_segments(const struct entry *entry)
{
    return entry->pattern->regex ? entry->pattern->segment_count : entry->depth;
}

static inline unsigned entry_count_conditions(const struct entry *entry)
{
    return entry->conditions ? entry->conditions->count : 0;
}

/* The merit by which `a` beats `b`; its negative if `b` wins; 0 if neither does. */
int entry_compare(const struct entry *a, const struct entry *b);

/* For two at the same place in the tree: whether some request would leave nothing to choose between them. */
bool entry_ties(const struct entry *a, const struct entry *b);
