/*
 * Entries, indexed by a value that their conditions demand of a field, a cookie, the query or the client's
 * address. Those that demand another are passed over unseen, so a thousand tenants on one path cost no more
 * than ten.
 */
#pragma once

#include "route/entry.h"

/* The latest comes first. */
struct entry_list {
    const struct entry_item *first;
    size_t count;
    struct entry_list *next_crowded;
    /* Of a long list: its entries, by the regex that each demands under the name that `indexed` has. */
    const struct regex_index *index;
    const struct criterion *indexed;
};

/* Zeroed, it is empty. */
struct condition_index {
    struct entry_list unindexed; /* those that demand no value */
    struct name_index *names;
    struct table by_name;       /* the same */
    struct entry_list *crowded; /* for condition_index_finish */
    struct range_index *ranges;
};

/* True ends the walk. */
typedef bool condition_index_visit(const struct entry *entry, void *context);

void condition_index_add(struct condition_index *index, struct arena *arena, const struct entry *entry);

/* After the last condition_index_add, if requests are to use it: indexes the regexes too. */
void condition_index_finish(struct condition_index *index, struct arena *arena);

/* Each of the rest returns the entry that ended the walk, or NULL. */

/* Visits at least those whose conditions the request meets. */
const struct entry *condition_index_walk(const struct condition_index *index, const struct request *request,
                                         condition_index_visit *visit, void *context);

/* Visits at least those whose conditions overlap these. */
const struct entry *condition_index_find(const struct condition_index *index,
                                         const struct conditions *conditions, condition_index_visit *visit,
                                         void *context);

/* The same, but it may pass over those of which conditions_differ_in_regex is true. */
const struct entry *condition_index_find_tie(const struct condition_index *index,
                                             const struct conditions *conditions,
                                             condition_index_visit *visit, void *context);
