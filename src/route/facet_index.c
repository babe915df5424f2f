#include "route/facet_index.h"

#include "route/bits.h"

/* A word of a set of bits. Words that are 0 are left out. */
struct number_block {
    uint64_t bits;
    uint32_t word;
    uint32_t full_from; /* the words from there to before this one have all their bits */
};

struct cut {
    struct cut *next;
    size_t length;
};

/* A facet's holders, all of which clash but those in the demands that follow and spare. */
struct demand {
    const struct number_set *set;
    bool spares;
};

static void *make_room(struct arena *arena, void *array, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return array;
    *capacity = count ? 2 * count : 1;

    void *larger = arena_alloc(arena, *capacity, size, _Alignof(max_align_t));
    return array ? memcpy(larger, array, count * size) : larger;
}

static void add_number(struct facet_index *index, struct number_set *set)
{
    uint32_t word = (uint32_t)(index->number / WORD_BITS);
    const struct number_block *last = set->count ? &set->blocks[set->count - 1] : NULL;

    if (!last || last->word != word) {
        bool runs_on = last && last->word + 1 == word && last->bits == UINT64_MAX;
        struct number_block block = {.word = word, .full_from = runs_on ? last->full_from : word};
        set->blocks = make_room(index->arena, set->blocks, set->count, &set->capacity, sizeof block);
        set->blocks[set->count++] = block;
    }
    bits_add(&set->blocks[set->count - 1].bits, index->number % WORD_BITS);
}

static void file_under(struct facet_index *index, struct table *table, struct slice key)
{
    struct number_set *set = table_get(table, key);

    if (!set) {
        key.data = arena_copy(index->arena, key);
        table_put(table, index->arena, key, set = ARENA_NEW(index->arena, struct number_set));
    }
    add_number(index, set);
}

static void file(struct facet_index *index, struct facet *facet, struct slice value, bool is_whole)
{
    add_number(index, &facet->holders);
    file_under(index, is_whole ? &facet->wholes : &facet->beginnings, value);
    for (const struct cut *cut = facet->cuts; cut; cut = cut->next)
        if (cut->length <= value.length)
            file_under(index, &facet->below, slice_take(value, cut->length));
}

static void add_demand(struct facet_index *index, const struct number_set *set, bool spares)
{
    if (!set)
        return;
    index->demands = make_room(index->arena, index->demands, index->demand_count, &index->demand_capacity,
                               sizeof *index->demands);
    index->demands[index->demand_count++] = (struct demand){set, spares};
}

static void seek(struct facet_index *index, const struct facet *facet, struct slice value, bool is_whole)
{
    if (!facet->holders.count)
        return;
    if (index->latest_facet != facet)
        add_demand(index, &facet->holders, false);
    index->latest_facet = facet;
    add_demand(index, table_get(is_whole ? &facet->wholes : &facet->below, value), true);
    for (const struct cut *cut = facet->cuts; cut; cut = cut->next)
        if (cut->length <= value.length)
            add_demand(index, table_get(&facet->beginnings, slice_take(value, cut->length)), true);
}

static void note_cut(struct facet_index *index, struct facet *facet, size_t length)
{
    struct cut **place = &facet->cuts;

    while (*place && (*place)->length != length)
        place = &(*place)->next;
    if (!*place)
        (*place = ARENA_NEW(index->arena, struct cut))->length = length;
}

static void tell(struct facet_index *index, struct facet *facet, struct slice value, bool is_whole)
{
    switch (index->pass) {
    case PASS_SURVEY:
        if (!is_whole)
            note_cut(index, facet, value.length);
        return;
    case PASS_FILE: file(index, facet, value, is_whole); return;
    case PASS_SEEK: seek(index, facet, value, is_whole); return;
    }
}

void facet_index_tell(struct facet_index *index, struct facet *facet, struct slice value)
{
    tell(index, facet, value, true);
}

void facet_index_tell_beginning(struct facet_index *index, struct facet *facet, struct slice beginning)
{
    tell(index, facet, beginning, false);
}

static size_t count_blocks_before(const struct number_set *set, size_t word)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->blocks[middle].word < word)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The numbers of one word that do not clash. All clash in the words from `*clashing_from` to before it. */
static uint64_t sift(const struct facet_index *index, size_t word, size_t *clashing_from)
{
    uint64_t left = UINT64_MAX;

    *clashing_from = word;
    for (size_t i = 0; i < index->demand_count;) {
        uint64_t clashing = 0;
        size_t from = word;
        do {
            const struct number_set *set = index->demands[i].set;
            size_t before = count_blocks_before(set, word);
            bool has_word = before < set->count && set->blocks[before].word == word;
            if (index->demands[i].spares) {
                clashing &= has_word ? ~set->blocks[before].bits : UINT64_MAX;
                from = before ? GREATER(from, set->blocks[before - 1].word + 1U) : from;
            } else if (has_word) {
                clashing = set->blocks[before].bits;
                from = set->blocks[before].full_from;
            }
        } while (++i < index->demand_count && index->demands[i].spares);
        left &= ~clashing;
        *clashing_from = LESSER(*clashing_from, from);
    }
    return left;
}

/* The bits of the numbers in this word that are less than `limit`. */
static uint64_t bits_below(size_t word, size_t limit)
{
    size_t count = limit - LESSER(limit, word * WORD_BITS);

    return count >= WORD_BITS ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

void facet_index_walk(struct facet_index *index, size_t start, size_t end, facet_index_visit *visit,
                      void *context)
{
    bool ended = false;

    for (size_t words = bits_words(end); words > start / WORD_BITS && !ended;) {
        size_t word = words - 1;
        uint64_t left = sift(index, word, &words) & bits_below(word, end) & ~bits_below(word, start);
        while (left && !ended)
            ended = visit(word * WORD_BITS + bits_take_lowest(&left), context);
    }
    index->demand_count = 0;
    index->latest_facet = NULL;
}
