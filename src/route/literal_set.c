#include "route/literal_set.h"

#include "route/bits.h"

/* All text is read in lower case, which leaves capitals free to stand for its two ends. */
enum { START = 'A', END = 'Z' };

enum { MOST_LISTED_CHILDREN = 8 };

/* How some literal begins. NULL is the empty beginning. */
struct literal_state {
    struct literal_state *children, *sibling;
    const struct literal_state **by_byte; /* where each byte leads, if the children are many */
    const struct literal_state *fallback; /* the longest other state that this one ends with */
    const struct literal_state *whole;    /* the longest literal that it ends with, which may be itself */
    uint32_t number;
    uint8_t byte;
};

static struct literal_state *extend(struct literal_set *set, struct arena *arena,
                                    struct literal_state *parent, uint8_t byte)
{
    struct literal_state **place = parent ? &parent->children : &set->first_states[byte];

    while (*place && (*place)->byte != byte)
        place = &(*place)->sibling;
    if (!*place) {
        *place = ARENA_NEW(arena, struct literal_state);
        (*place)->byte = byte;
        set->state_count++;
    }
    return *place;
}

size_t literal_set_add(struct literal_set *set, struct arena *arena, struct literal literal)
{
    struct literal_state *state = literal.at_start ? extend(set, arena, NULL, START) : NULL;

    for (size_t i = 0; i < literal.text.length; i++)
        state = extend(set, arena, state, (uint8_t)ascii_lower(literal.text.data[i]));
    if (literal.at_end)
        state = extend(set, arena, state, END);
    ASSERT(state);
    if (!state->whole) {
        state->whole = state;
        state->number = (uint32_t)set->count++;
    }
    return state->number;
}

static inline const struct literal_state *advance(const struct literal_set *set,
                                                  const struct literal_state *state, uint8_t byte)
{
    for (; state; state = state->fallback) {
        if (state->by_byte)
            return state->by_byte[byte];
        for (const struct literal_state *child = state->children; child; child = child->sibling)
            if (child->byte == byte)
                return child;
    }
    return set->first_states[byte];
}

static void tabulate(const struct literal_set *set, struct arena *arena, struct literal_state *state)
{
    const struct literal_state **by_byte = ARENA_ARRAY(arena, const struct literal_state *, UINT8_MAX + 1);

    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        by_byte[byte] = advance(set, state, (uint8_t)byte);
    state->by_byte = by_byte;
}

/* The shorter states come first, since the longer fall back on them. */
void literal_set_finish(struct literal_set *set, struct arena *arena)
{
    struct literal_state **queue = ARENA_ARRAY(arena, struct literal_state *, set->state_count),
                         **end = queue;

    for (size_t byte = 0; byte < COUNT_OF(set->first_states); byte++)
        if (set->first_states[byte])
            *end++ = set->first_states[byte];
    for (; queue < end; queue++) {
        struct literal_state **children = end;
        for (struct literal_state *child = (*queue)->children; child; child = child->sibling) {
            child->fallback = advance(set, (*queue)->fallback, child->byte);
            if (!child->whole && child->fallback)
                child->whole = child->fallback->whole;
            *end++ = child;
        }
        if (end - children > MOST_LISTED_CHILDREN)
            tabulate(set, arena, *queue);
    }
}

/* A literal that was found before brought those that it ends with, so no text makes this slow. */
static inline const struct literal_state *note(const struct literal_state *state, uint64_t *found)
{
    for (const struct literal_state *rest = state;
         rest && rest->whole && !bits_have(found, rest->whole->number); rest = rest->whole->fallback)
        bits_add(found, rest->whole->number);
    return state;
}

void literal_set_search(const struct literal_set *set, struct slice text, uint64_t *found)
{
    const struct literal_state *state = set->first_states[START];

    for (size_t i = 0; i < text.length; i++)
        state = note(advance(set, state, (uint8_t)ascii_lower(text.data[i])), found);
    note(advance(set, state, END), found);
}
