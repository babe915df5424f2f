/* Leaves a guarded path no unguarded spelling, by routing a request as each backend may read it. */
#pragma once

#include "route/tree.h"

struct readings {
    const struct tree *strict;
    struct tree caseless;
    bool case_always_matters; /* even to a path in lower case */
    bool final_slash_matters; /* to some guarded route */
};

/* Why a request is refused. */
struct conflict {
    enum http_error error;
    const struct entry *rival; /* where another reading leads, if that is the reason */
    unsigned quirks;           /* of that reading */
    bool final_slash;          /* and whether it gained or lost one */
};

/* Takes note of an entry of the strict tree. */
void readings_add(struct readings *readings, struct arena *arena, const struct entry *entry);

/* `first` is the search of the strict tree, which found a winner. */
struct conflict readings_check(const struct readings *readings, const struct tree_search *first);
