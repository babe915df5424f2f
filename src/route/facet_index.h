/*
 * Numbered things, each with values in a few of many facets. Two things clash if they share a facet and no
 * value in it. The index finds those that do not clash with a given one, and skips runs of those that do.
 *
 * A thing is told to the index, value by value, in up to three passes: all things are surveyed, then some are
 * filed, and then any may seek.
 */
#pragma once

#include "base/table.h"

enum facet_pass { PASS_SURVEY, PASS_FILE, PASS_SEEK };

struct number_set {
    struct number_block *blocks;
    size_t count, capacity;
};

/* Zeroed, it is empty. */
struct facet {
    struct number_set holders;
    struct table wholes, beginnings; /* the holders of each */
    struct table below;              /* by a beginning: the holders of values that start so */
    struct cut *cuts;                /* the lengths that beginnings have */
};

struct facet_index {
    struct arena *arena;
    enum facet_pass pass;
    size_t number; /* of the thing that is being filed; it only rises */

    struct demand *demands; /* of the thing that seeks */
    size_t demand_count, demand_capacity;
    const struct facet *latest_facet;
};

/* True ends the walk. */
typedef bool facet_index_visit(size_t number, void *context);

/* A thing's values in one facet follow each other. A beginning stands for each value that starts with it. */
void facet_index_tell(struct facet_index *index, struct facet *facet, struct slice value);
void facet_index_tell_beginning(struct facet_index *index, struct facet *facet, struct slice beginning);

/* Of the numbers from `start` to before `end`, visits those that do not clash with what was told since the
 * last walk. */
void facet_index_walk(struct facet_index *index, size_t start, size_t end, facet_index_visit *visit,
                      void *context);
