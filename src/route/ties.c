#include "route/ties.h"

#include "route/rival_index.h"

/* A place with many entries. */
struct crowd {
    struct rival_index *rivals;
    struct condition_index earlier; /* chooses which of several rivals to name */
    size_t earlier_count;
};

static bool ties_with(const struct entry *competitor, void *entry)
{
    return entry_ties(entry, competitor);
}

/* Only entries that are level in all of this can tie. */
static int compare_levels(const struct entry *a, const struct entry *b)
{
    int order = ORDER_OF(a->priority, b->priority);

    order = order ? order : a->kind - b->kind;
    order = order ? order : (a->endings & ENDING_MORE) - (b->endings & ENDING_MORE);
    return order ? order : ORDER_OF(entry_count_conditions(a), entry_count_conditions(b));
}

static int by_level_and_file(const void *left, const void *right)
{
    const struct entry *a = *(const struct entry *const *)left, *b = *(const struct entry *const *)right;
    int order = compare_levels(a, b);

    return order ? order : ORDER_OF(a->route_index, b->route_index);
}

static int locate(const struct entry *other, const struct entry *entry)
{
    int order = compare_levels(other, entry);

    return order ? order : other->route_index >= entry->route_index;
}

static struct crowd *crowd_at(struct arena *arena, struct table *crowds, const struct node *const *place)
{
    static const struct rivalry tie = {by_level_and_file, locate, ties_with, .regexes_part = true};
    struct slice key = {(const char *)place, sizeof *place};
    struct crowd *crowd = table_get(crowds, key);
    size_t count = 0;

    if (crowd)
        return crowd;
    for (const struct entry *entry = (*place)->entries; entry; entry = entry->next)
        count++;

    struct entry_array all = {ARENA_ARRAY(arena, const struct entry *, count), 0};
    for (const struct entry *entry = (*place)->entries; entry; entry = entry->next)
        all.entries[all.count++] = entry;
    table_put(crowds, arena, key, crowd = ARENA_NEW(arena, struct crowd));
    crowd->rivals = rival_index_create(arena, tie, all, all);
    return crowd;
}

static const struct entry *find_among_few(const struct entry *entry)
{
    const struct entry *competitor = entry->next;

    while (competitor && !entry_ties(entry, competitor))
        competitor = competitor->next;
    return competitor;
}

const struct entry *ties_find(struct ties *ties, const struct entry *entry, const struct report *report)
{
    if (!entry->place->index)
        return find_among_few(entry);

    struct crowd *crowd = crowd_at(ties->arena, &ties->crowds, &entry->place);
    bool has_several = false;
    const struct entry *competitor = crowd->earlier_count <= TREE_MOST_UNINDEXED
                                         ? find_among_few(entry)
                                         : rival_index_find(crowd->rivals, entry, &has_several);

    if (has_several && report->errors < REPORT_MOST_LINES)
        competitor = condition_index_find_tie(&crowd->earlier, entry->conditions, ties_with, (void *)entry);
    condition_index_add(&crowd->earlier, ties->arena, entry);
    crowd->earlier_count++;
    return competitor;
}
