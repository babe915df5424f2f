/* Finds all of many literals in one pass over a text, blind to letter case, after Aho and Corasick. */
#pragma once

#include "base/arena.h"

struct literal {
    struct slice text;
    bool at_start, at_end; /* it counts only there */
};

/* Zeroed, it is empty. */
struct literal_set {
    struct literal_state *first_states[UINT8_MAX + 1]; /* by the first byte */
    size_t count, state_count;
};

/* Numbers them from 0, and gives equal ones the same number. It has some text, or is at both ends. */
size_t literal_set_add(struct literal_set *set, struct arena *arena, struct literal literal);

/* After the last literal_set_add. From then on any thread may search. */
void literal_set_finish(struct literal_set *set, struct arena *arena);

/* Sets the bit of each literal that the text holds. `found` starts as zeros. */
void literal_set_search(const struct literal_set *set, struct slice text, uint64_t *found);
