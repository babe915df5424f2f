#include "route/unguarded_check.h"

#include "route/condition_index.h"

/* Restricted entries, filed by path segment, so that an open one is compared only with those near it. */
struct guard_node {
    struct condition_index entries;
    struct table literals;
    struct guard_node *unknown; /* for a segment that is not known to the letter */
    struct guard_node *children, *sibling;
};

struct guards {
    struct table by_host; /* places by name, whether exact or wildcard; "" for none */
    struct guard_node all;
    int64_t lowest_priority;
};

static bool host_covers(const struct host *wide, const struct host *narrow)
{
    if (!wide->text || (wide->exact == narrow->exact && slice_equal(wide->name, narrow->name)))
        return true;
    if (wide->exact || narrow->name.length <= wide->name.length)
        return false;

    struct slice tail = slice_skip(narrow->name, narrow->name.length - wide->name.length);
    return tail.data[-1] == '.' && slice_equal(tail, wide->name);
}

static size_t known_segments(const struct entry *entry)
{
    return entry->pattern->regex ? entry->pattern->segment_count : entry->depth;
}

static bool is_only_a_beginning(const struct pattern *pattern, size_t index)
{
    return pattern->regex && index + 1 == pattern->segment_count && !pattern->final_slash;
}

/* Whether the segment of `a` at this index may take what that of `b` stands for. */
static bool segment_takes(const struct pattern *a, const struct pattern *b, size_t index)
{
    const struct segment *own = &a->segments[index], *other = &b->segments[index];

    if (!own->is_parameter)
        return !other->is_parameter &&
               (is_only_a_beginning(a, index) ? slice_starts_with(other->text, own->text)
                                              : slice_equal(other->text, own->text));
    return !own->constraint || other->is_parameter || is_only_a_beginning(b, index) ||
           regex_match(own->constraint, other->text) != REGEX_MISS;
}

/* True also where regexes leave it in doubt. */
static bool paths_overlap(const struct entry *a, const struct entry *b)
{
    size_t count_a = known_segments(a), count_b = known_segments(b);

    for (size_t i = LESSER(count_a, count_b); i-- > 0;)
        if (!segment_takes(a->pattern, b->pattern, i) && !segment_takes(b->pattern, a->pattern, i))
            return false;
    if (count_a == count_b)
        return a->endings & b->endings;
    return (count_a < count_b ? a : b)->endings & ENDING_MORE;
}

static bool loses_to(const struct entry *entry, void *context)
{
    const struct entry *open = context;

    return entry_compare(open, entry) > 0 && paths_overlap(open, entry) &&
           (host_covers(entry->host, open->host) || host_covers(open->host, entry->host)) &&
           conditions_overlap(open->conditions, entry->conditions);
}

static struct slice literal_at(const struct entry *entry, size_t index)
{
    const struct pattern *pattern = entry->pattern;

    if (index >= known_segments(entry) || pattern->segments[index].is_parameter ||
        is_only_a_beginning(pattern, index))
        return NO_SLICE;
    return pattern->segments[index].text;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than PATTERN_MOST_SEGMENTS */
static const struct entry *loser_below(const struct guard_node *node, const struct entry *open, size_t depth)
{
    if (!node)
        return NULL;

    const struct entry *loser = NULL;
    struct slice literal = literal_at(open, depth);
    if (literal.data) {
        loser = loser_below(table_get(&node->literals, literal), open, depth + 1);
        loser = loser ? loser : loser_below(node->unknown, open, depth + 1);
    } else if (depth < known_segments(open) || open->endings & ENDING_MORE) {
        for (const struct guard_node *child = node->children; child && !loser; child = child->sibling)
            loser = loser_below(child, open, depth + 1);
    }
    return loser ? loser : condition_index_find(&node->entries, open->conditions, loses_to, (void *)open);
}

static const struct entry *find_loser(const struct guards *guards, const struct entry *open)
{
    /* Only priority lets a route win on a host that another names more exactly. */
    if (!open->host->exact && open->priority > guards->lowest_priority)
        return loser_below(&guards->all, open, 0);
    for (struct slice domain = open->host->name;; slice_cut(&domain, '.')) {
        const struct entry *loser = loser_below(table_get(&guards->by_host, domain), open, 0);
        if (loser || !domain.length)
            return loser;
    }
}

static struct guard_node *node_below(struct guard_node *parent, struct arena *arena, struct slice literal)
{
    struct guard_node *node = literal.data ? table_get(&parent->literals, literal) : parent->unknown;

    if (node)
        return node;
    node = ARENA_NEW(arena, struct guard_node);
    node->sibling = parent->children;
    parent->children = node;
    if (literal.data)
        table_put(&parent->literals, arena, literal, node);
    else
        parent->unknown = node;
    return node;
}

static void add_below(struct guard_node *node, struct arena *arena, const struct entry *entry)
{
    for (size_t i = 0; i < known_segments(entry); i++)
        node = node_below(node, arena, literal_at(entry, i));
    condition_index_add(&node->entries, arena, entry);
}

static void add_guard(struct guards *guards, struct arena *arena, const struct entry *entry)
{
    struct guard_node *of_host = table_get(&guards->by_host, entry->host->name);

    if (!of_host)
        table_put(&guards->by_host, arena, entry->host->name, of_host = ARENA_NEW(arena, struct guard_node));
    add_below(of_host, arena, entry);
    add_below(&guards->all, arena, entry);
    guards->lowest_priority = LESSER(guards->lowest_priority, entry->priority);
}

void unguarded_check(struct arena *arena, const struct entry *const *entries, size_t count,
                     struct report *report)
{
    struct guards guards = {.lowest_priority = INT64_MAX};
    const struct route_config *warned = NULL;

    for (size_t i = 0; i < count; i++)
        if (entries[i]->rule->restricted)
            add_guard(&guards, arena, entries[i]);
    for (size_t i = 0; i < count; i++) {
        const struct route_config *route = entries[i]->route;
        if (entries[i]->rule->restricted || route->public || route == warned)
            continue;
        const struct entry *loser = find_loser(&guards, entries[i]);
        if (!loser)
            continue;
        const struct section *other = &loser->route->section;
        report_warning(
            report, route->section.origin,
            "route \"%s\" has no access rules, and takes requests from route \"%s\" at %s:%u, which "
            "has; give it rules too, or say public = on",
            route->section.name, other->name, other->origin.file, other->origin.line);
        warned = route;
    }
}
