/* Finds the entries that some request would leave level with an earlier one. */
#pragma once

#include "route/tree.h"

/* All but `arena` starts as zeros. */
struct ties {
    struct arena *arena;
    struct table crowds; /* by place */
};

/*
 * An earlier entry that ties with this one, or NULL. Once the tree is whole, each of its entries is asked
 * about in the order in which they were added. A report that is full is not worth a careful choice.
 */
const struct entry *ties_find(struct ties *ties, const struct entry *entry, const struct report *report);
