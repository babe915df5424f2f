/*
 * A list of things that each have a regex, indexed by the literals that those need. One pass over a subject
 * tells which of them are worth trying. Once built, any thread may use it.
 */
#pragma once

#include "route/regex.h"

/* Fewer are as quickly tried one by one. */
enum { REGEX_INDEX_LEAST_ITEMS = 8 };

struct regex_item {
    const struct regex *regex; /* NULL matches every subject */
    const void *thing;
};

/* True ends the walk. */
typedef bool regex_index_visit(const void *thing, void *context);

/* Keeps `items`. */
const struct regex_index *regex_index_create(struct arena *arena, const struct regex_item *items,
                                             size_t count);

/*
 * Visits in the order of the list, and returns the thing that ended the walk, or NULL. It passes over a regex
 * only if that cannot match, and over none if the subject is too long for regex_match. NO_SLICE
 * is an absent subject, which holds no literal.
 */
const void *regex_index_walk(const struct regex_index *index, struct slice subject, regex_index_visit *visit,
                             void *context);
