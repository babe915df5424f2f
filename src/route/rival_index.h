/*
 * Tells whether an entry has a rival among many, without comparing it with each. It passes over those that
 * can share no request with it by host, path, method, listener, client or any one field, in whatever mixture.
 * Only for checks: it serves no request.
 */
#pragma once

#include "route/condition_index.h"

/* What makes a rival. */
struct rivalry {
    /* For qsort, on pointers to entries. */
    int (*order)(const void *a, const void *b);
    /* Negative for those that come before every rival of the entry in that order, positive for those after.
     */
    int (*locate)(const struct entry *other, const struct entry *entry);
    /* Its context is the entry. It is false for those that can share no request with it. */
    condition_index_visit *is_rival;
    bool regexes_part; /* it is also false where conditions_differ_in_regex */
};

struct entry_array {
    const struct entry **entries;
    size_t count;
};

/* Sorts and keeps `filed`. Only `seekers` may be asked about. */
struct rival_index *rival_index_create(struct arena *arena, struct rivalry rivalry, struct entry_array filed,
                                       struct entry_array seekers);

/* Any one, or NULL. */
const struct entry *rival_index_find(struct rival_index *index, const struct entry *entry, bool *has_several);
