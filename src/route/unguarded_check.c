#include "route/unguarded_check.h"

#include <stdlib.h>

#include "route/entry_index.h"
#include "route/rival_index.h"

struct guards {
    struct rival_index *rivals;
    /* These choose which of several losers to name: one with a near host and path. */
    struct entry_index by_host, all;
    int64_t lowest_priority;
};

/* Whether the segment of `a` at this index may take what that of `b` stands for. */
static bool segment_takes(const struct pattern *a, const struct pattern *b, size_t index)
{
    const struct segment *own = &a->segments[index], *other = &b->segments[index];

    if (!own->is_parameter)
        return !other->is_parameter &&
               (pattern_only_begins(a, index) ? slice_starts_with(other->text, own->text)
                                              : slice_equal(other->text, own->text));
    return !own->constraint || other->is_parameter || pattern_only_begins(b, index) ||
           regex_match(own->constraint, other->text) != REGEX_MISS;
}

/* True also where regexes leave it in doubt. */
static bool paths_overlap(const struct entry *a, const struct entry *b)
{
    size_t count_a = entry_known_segments(a), count_b = entry_known_segments(b);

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

/* As entry_compare, less the last merits, which do not put entries in one line. */
static int compare_ranks(const struct entry *a, const struct entry *b)
{
    int merit = entry_compare(a, b);

    return abs(merit) < MERIT_NAMED_HEAD ? merit : 0;
}

static int weakest_first(const void *left, const void *right)
{
    const struct entry *a = *(const struct entry *const *)left, *b = *(const struct entry *const *)right;
    int order = compare_ranks(a, b);

    return order ? order : ORDER_OF(b->route_index, a->route_index);
}

static int locate(const struct entry *guard, const struct entry *open)
{
    int order = compare_ranks(guard, open);

    if (order)
        return order > 0;
    return !open->conditions || !open->conditions->has_regexes || guard->route_index < open->route_index;
}

/* Where some guard has GET without HEAD, and so may lose at an equal rank wherever it stands in the file. */
static int locate_minding_head(const struct entry *guard, const struct entry *open)
{
    bool may_name_head =
        open->conditions && open->conditions->method_count && !open->conditions->implies_head;

    return may_name_head ? compare_ranks(guard, open) > 0 : locate(guard, open);
}

static const struct entry *find_loser(const struct guards *guards, const struct entry *open,
                                      const struct report *report)
{
    bool has_several;
    const struct entry *loser = rival_index_find(guards->rivals, open, &has_several);

    if (!has_several || report->warnings >= REPORT_MOST_LINES)
        return loser;

    /* Only priority lets a route win on a host that another names more exactly. */
    bool on_any_host = !open->host->exact && open->priority > guards->lowest_priority;
    return entry_index_find_overlapping(on_any_host ? &guards->all : &guards->by_host, open, loses_to,
                                        (void *)open);
}

static struct guards gather_guards(struct arena *arena, struct entry_array all, bool internal)
{
    struct rivalry loss = {.order = weakest_first, .locate = locate, .is_rival = loses_to};
    struct guards guards = {.lowest_priority = INT64_MAX};
    struct entry_array guarded = {ARENA_ARRAY(arena, const struct entry *, all.count), 0};

    for (size_t i = 0; i < all.count; i++) {
        const struct entry *entry = all.entries[i];
        if (!entry->rule->restricted || entry->route->internal != internal)
            continue;
        guarded.entries[guarded.count++] = entry;
        entry_index_add(&guards.by_host, arena, entry->host->name, entry);
        entry_index_add(&guards.all, arena, SLICE(""), entry);
        guards.lowest_priority = LESSER(guards.lowest_priority, entry->priority);
        if (entry->conditions && entry->conditions->implies_head)
            loss.locate = locate_minding_head;
    }
    guards.rivals = rival_index_create(arena, loss, guarded, all);
    return guards;
}

/* Other access rules are no match for `internal`, since they admit some client. */
static bool warn_of_exposure(const struct guards *internal, const struct entry *entry, struct report *report)
{
    const struct entry *loser = entry->route->internal ? NULL : find_loser(internal, entry, report);

    if (!loser)
        return false;

    const struct section *own = &entry->route->section, *other = &loser->route->section;
    report_warning(
        report, own->origin,
        "route \"%s\" is not internal, and takes requests from route \"%s\" at %s:%u, which is; give "
        "that route a higher priority, or say public = on",
        own->name, other->name, other->origin.file, other->origin.line);
    return true;
}

static bool warn_of_no_rules(const struct guards *restricted, const struct entry *entry,
                             struct report *report)
{
    bool admits_nobody = entry->rule->access && entry->rule->access->refuses;
    const struct entry *loser =
        entry->rule->restricted || admits_nobody ? NULL : find_loser(restricted, entry, report);

    if (!loser)
        return false;

    const struct section *own = &entry->route->section, *other = &loser->route->section;
    report_warning(report, own->origin,
                   "route \"%s\" has no access rules, and takes requests from route \"%s\" at %s:%u, which "
                   "has; give it rules too, or say public = on",
                   own->name, other->name, other->origin.file, other->origin.line);
    return true;
}

void unguarded_check(struct arena *arena, const struct entry *const *entries, size_t count,
                     struct report *report)
{
    struct entry_array all = {(const struct entry **)entries, count};
    struct guards restricted = gather_guards(arena, all, false), internal = gather_guards(arena, all, true);
    const struct route_config *warned = NULL;

    for (size_t i = 0; i < count; i++) {
        const struct route_config *route = entries[i]->route;
        if (route->public || route == warned)
            continue;
        if (warn_of_exposure(&internal, entries[i], report) ||
            warn_of_no_rules(&restricted, entries[i], report))
            warned = route;
    }
}
