/*
 * An item is filed under just enough of its literals that each match holds one of them, and under those that
 * the fewest other items have. So a shared prefix does not bring up all that share it. An item that is
 * brought up is visited if the subject also holds the rest of what it needs.
 */
#include "route/regex_index.h"

#include "base/memory.h"
#include "route/bits.h"
#include "route/need.h"

struct filing {
    const struct filing *next;
    size_t item;
};

struct regex_index {
    const struct regex_item *items;
    struct need **needs; /* by item */
    size_t count;
    uint64_t *needless;            /* a bit for each item that is always visited */
    const struct filing **filings; /* by literal */
    struct literal_set literals;
};

struct builder {
    struct regex_index *index;
    struct arena *arena;
    size_t *uses; /* by literal */
};

/* NOLINTBEGIN(misc-no-recursion): a need is shallow */
static void number_literals(struct builder *builder, struct need *need)
{
    if (need->kind == NEED_LITERAL)
        need->number = literal_set_add(&builder->index->literals, builder->arena, need->literal);
    for (struct need *part = need->parts; part; part = part->next)
        number_literals(builder, part);
}

static void count_uses(struct builder *builder, const struct need *need)
{
    if (need->kind == NEED_LITERAL)
        builder->uses[need->number]++;
    for (const struct need *part = need->parts; part; part = part->next)
        count_uses(builder, part);
}

/* How many items come up with one that is filed by this need. */
static size_t crowd_of(const struct builder *builder, const struct need *need)
{
    size_t least = SIZE_MAX, sum = 0;

    if (need->kind == NEED_LITERAL)
        return builder->uses[need->number];
    for (const struct need *part = need->parts; part; part = part->next) {
        size_t crowd = crowd_of(builder, part);
        least = LESSER(least, crowd);
        sum += crowd;
    }
    return need->kind == NEED_ALL ? least : sum;
}

static void file(struct builder *builder, const struct need *need, size_t item)
{
    const struct need *part = need->parts;

    switch (need->kind) {
    case NEED_LITERAL: {
        struct filing *filing = ARENA_NEW(builder->arena, struct filing);
        *filing = (struct filing){builder->index->filings[need->number], item};
        builder->index->filings[need->number] = filing;
        return;
    }
    case NEED_ALL:
        for (size_t least = crowd_of(builder, need); crowd_of(builder, part) > least;)
            part = part->next;
        file(builder, part, item);
        return;
    case NEED_ANY:
        for (; part; part = part->next)
            file(builder, part, item);
        return;
    }
}

static bool is_met(const struct need *need, const uint64_t *found)
{
    bool wants_all = need->kind == NEED_ALL;

    if (need->kind == NEED_LITERAL)
        return bits_have(found, need->number);
    for (const struct need *part = need->parts; part; part = part->next)
        if (is_met(part, found) != wants_all)
            return !wants_all;
    return wants_all;
}
/* NOLINTEND(misc-no-recursion) */

const struct regex_index *regex_index_create(struct arena *arena, const struct regex_item *items,
                                             size_t count)
{
    struct regex_index *index = ARENA_NEW(arena, struct regex_index);
    struct builder builder = {.index = index, .arena = arena};

    index->items = items;
    index->count = count;
    index->needs = ARENA_ARRAY(arena, struct need *, count);
    index->needless = ARENA_ARRAY(arena, uint64_t, bits_words(count));
    for (size_t i = 0; i < count; i++) {
        if (items[i].regex && (index->needs[i] = need_of_regex(arena, items[i].regex)))
            number_literals(&builder, index->needs[i]);
        else
            bits_add(index->needless, i);
    }
    literal_set_finish(&index->literals, arena);
    builder.uses = ARENA_ARRAY(arena, size_t, index->literals.count);
    index->filings = ARENA_ARRAY(arena, const struct filing *, index->literals.count);
    for (size_t i = 0; i < count; i++)
        if (index->needs[i])
            count_uses(&builder, index->needs[i]);
    for (size_t i = 0; i < count; i++)
        if (index->needs[i])
            file(&builder, index->needs[i], i);
    return index;
}

static void choose(const struct regex_index *index, const uint64_t *found, uint64_t *chosen)
{
    for (size_t word = 0, end = bits_words(index->literals.count); word < end; word++)
        for (uint64_t bits = found[word]; bits;)
            for (const struct filing *filing = index->filings[word * WORD_BITS + bits_take_lowest(&bits)];
                 filing; filing = filing->next)
                bits_add(chosen, filing->item);
}

static const void *visit_chosen(const struct regex_index *index, const uint64_t *found,
                                const uint64_t *chosen, regex_index_visit *visit, void *context)
{
    for (size_t word = 0, end = bits_words(index->count); word < end; word++) {
        for (uint64_t bits = chosen[word] | index->needless[word]; bits;) {
            size_t i = word * WORD_BITS + bits_take_lowest(&bits);
            if ((!index->needs[i] || is_met(index->needs[i], found)) && visit(index->items[i].thing, context))
                return index->items[i].thing;
        }
    }
    return NULL;
}

static const void *visit_all(const struct regex_index *index, regex_index_visit *visit, void *context)
{
    for (size_t i = 0; i < index->count; i++)
        if (visit(index->items[i].thing, context))
            return index->items[i].thing;
    return NULL;
}

const void *regex_index_walk(const struct regex_index *index, struct slice subject, regex_index_visit *visit,
                             void *context)
{
    size_t found_words = bits_words(index->literals.count);
    size_t bytes = (found_words + bits_words(index->count)) * sizeof(uint64_t);
    uint64_t *found = subject.length <= REGEX_LONGEST_SUBJECT ? memory_take(bytes) : NULL;

    if (!found)
        return visit_all(index, visit, context);
    memset(found, 0, bytes);
    if (subject.data)
        literal_set_search(&index->literals, subject, found);
    choose(index, found, found + found_words);

    const void *last = visit_chosen(index, found, found + found_words, visit, context);
    memory_give(found, bytes);
    return last;
}
