#include "route/tree.h"

#include "http/target.h"
#include "route/path_variants.h"
#include "route/regex_index.h"

struct branch_key {
    struct branch **list;
    const struct regex *regex; /* NULL takes any segment */
};

struct branch {
    struct branch *next;
    struct branch_key key;
    struct node node;
    /* Of the list, which its first branch knows. */
    struct branch *last;
    size_t count;
    const struct regex_index *index;
};

/* It has one of the two. */
struct tree_crowd {
    struct tree_crowd *next;
    struct branch *branches;
    struct condition_index *entries;
};

static void note_crowd(struct tree *tree, struct arena *arena, struct tree_crowd crowd)
{
    crowd.next = tree->crowds;
    tree->crowds = ARENA_NEW(arena, struct tree_crowd);
    *tree->crowds = crowd;
}

static void lower(struct slice text, char *out)
{
    for (size_t i = 0; i < text.length; i++)
        out[i] = ascii_lower(text.data[i]);
}

static struct node *child_of(struct arena *arena, struct table *table, struct slice key)
{
    struct node *node = table_get(table, key);

    if (!node) {
        /* The key lies beside its node, because a search reads the two together. */
        char *copy = arena_copy(arena, key);
        table_put(table, arena, (struct slice){copy, key.length}, node = ARENA_NEW(arena, struct node));
    }
    return node;
}

static struct slice bytes_of(const struct branch_key *key)
{
    return (struct slice){(const char *)key, sizeof *key};
}

static struct node *branch_of(struct tree *tree, struct arena *arena, struct branch **list,
                              struct regex *regex)
{
    struct branch_key key = {list, regex && tree->caseless ? regex_caseless(regex, arena) : regex};
    struct branch *branch = table_get(&tree->branches, bytes_of(&key));

    if (!branch) {
        branch = ARENA_NEW(arena, struct branch);
        branch->key = key;
        table_put(&tree->branches, arena, bytes_of(&branch->key), branch);
        *(*list ? &(*list)->last->next : list) = branch;
        (*list)->last = branch;
        if (++(*list)->count == REGEX_INDEX_LEAST_ITEMS)
            note_crowd(tree, arena, (struct tree_crowd){.branches = *list});
    }
    return &branch->node;
}

static struct node *node_below(struct tree *tree, struct arena *arena, struct node *node,
                               const struct segment *segment)
{
    char lowered[PATTERN_LONGEST_SEGMENT];

    if (segment->is_parameter)
        return branch_of(tree, arena, &node->parameters, segment->constraint);
    if (!tree->caseless)
        return child_of(arena, &node->literals, segment->text);
    lower(segment->text, lowered);
    return child_of(arena, &node->literals, (struct slice){lowered, segment->text.length});
}

static struct node *make_place(struct tree *tree, struct arena *arena, const struct entry *entry)
{
    const struct host *host = entry->host;
    struct node *node = &tree->any_host;

    if (host->text)
        node = child_of(arena, host->exact ? &tree->exact_hosts : &tree->wildcard_hosts, host->name);
    if (entry->pattern->regex)
        node = branch_of(tree, arena, &node->regexes, entry->pattern->regex);
    for (size_t i = 0; i < entry->depth; i++)
        node = node_below(tree, arena, node, &entry->pattern->segments[i]);
    return node;
}

static void index_if_crowded(struct tree *tree, struct node *place, struct arena *arena)
{
    const struct entry *entries[TREE_MOST_UNINDEXED + 1];
    size_t count = 0;

    for (const struct entry *entry = place->entries; entry; entry = entry->next)
        entries[count++] = entry;
    if (count <= TREE_MOST_UNINDEXED)
        return;
    place->index = ARENA_NEW(arena, struct condition_index);
    note_crowd(tree, arena, (struct tree_crowd){.entries = place->index});
    while (count)
        condition_index_add(place->index, arena, entries[--count]);
}

const struct entry *tree_add(struct tree *tree, struct arena *arena, struct entry entry)
{
    struct node *place = make_place(tree, arena, &entry);
    struct entry *copy = ARENA_NEW(arena, struct entry);

    *copy = entry;
    copy->place = place;
    copy->next = place->entries;
    copy->route_index = (uint32_t)entry.route->section.index;
    place->entries = copy;
    tree->top_priority = GREATER(tree->top_priority, entry.priority);
    if (place->index)
        condition_index_add(place->index, arena, copy);
    else
        index_if_crowded(tree, place, arena);
    return copy;
}

static void index_branches(struct branch *first, struct arena *arena)
{
    struct regex_item *items = ARENA_ARRAY(arena, struct regex_item, first->count), *item = items;

    for (const struct branch *branch = first; branch; branch = branch->next)
        *item++ = (struct regex_item){branch->key.regex, branch};
    first->index = regex_index_create(arena, items, first->count);
}

void tree_finish(struct tree *tree, struct arena *arena)
{
    for (const struct tree_crowd *crowd = tree->crowds; crowd; crowd = crowd->next) {
        if (crowd->branches)
            index_branches(crowd->branches, arena);
        else
            condition_index_finish(crowd->entries, arena);
    }
}

static int suspicion(const struct tree_search *search, const struct entry *entry)
{
    enum { OPEN, GUARDED_ALIKE, INCUMBENT, GUARDED_OTHERWISE };
    const struct access *access = entry->rule->access;

    if (entry->rule == search->incumbent)
        return INCUMBENT;
    if (!access)
        return OPEN;
    return access == search->incumbent->access ? GUARDED_ALIKE : GUARDED_OTHERWISE;
}

static bool beats_winner(const struct tree_search *search, const struct entry *entry)
{
    const struct entry *winner = search->winner;
    int merit = winner ? entry_compare(entry, winner) : 1;

    if (merit)
        return merit > 0;
    /* Parameters with different constraints are regexes, which the order of the file decides between. */
    if (!search->incumbent || suspicion(search, entry) == suspicion(search, winner))
        return entry->route->section.index < winner->route->section.index;
    for (size_t i = 0; i < entry->depth; i++)
        if (entry->pattern->segments[i].constraint != winner->pattern->segments[i].constraint)
            return entry->route->section.index < winner->route->section.index;
    return suspicion(search, entry) > suspicion(search, winner);
}

/* An entry whose conditions are left open takes the lead too, so that no lesser one gets its requests. */
static ALWAYS_INLINE enum verdict would_win(const struct tree_search *search, const struct entry *entry)
{
    if (!beats_winner(search, entry))
        return VERDICT_FAILS;
    return entry->conditions ? conditions_judge(entry->conditions, search->listener, search->request)
                             : VERDICT_HOLDS;
}

static enum ending ending_of(struct slice rest)
{
    for (size_t i = 0; i < rest.length; i++)
        if (rest.data[i] != '/')
            return ENDING_MORE;
    return rest.length ? ENDING_SLASH : ENDING_NONE;
}

static inline void offer_entry(struct tree_search *search, const struct entry *entry, struct slice rest)
{
    if (entry->endings != ENDING_ANY && !(entry->endings & ending_of(rest)))
        return;
    if (search->observe) {
        search->observe(search, entry);
        return;
    }

    enum verdict verdict = would_win(search, entry);
    if (verdict != VERDICT_FAILS) {
        search->winner = entry;
        search->verdict = verdict;
        search->matched_length = (uint32_t)(rest.data - search->path.data);
    }
}

struct offering {
    struct tree_search *search;
    struct slice rest;
};

static bool offer_indexed(const struct entry *entry, void *context)
{
    const struct offering *offering = context;

    offer_entry(offering->search, entry, offering->rest);
    return false;
}

static void offer(struct tree_search *search, const struct node *node, struct slice rest)
{
    if (UNLIKELY(node->index) && (!search->observe || search->observes_few)) {
        condition_index_walk(node->index, search->request, offer_indexed, &(struct offering){search, rest});
        return;
    }
    for (const struct entry *entry = node->entries; entry; entry = entry->next)
        offer_entry(search, entry, rest);
}

static bool satisfies(struct tree_search *search, const struct regex *regex, struct slice raw)
{
    struct buffer scratch = {0};

    if (search->error)
        return false;

    struct slice subject = path_decode(raw, &scratch);
    enum regex_result result = scratch.failed ? REGEX_NO_MEMORY : regex_match(regex, subject);
    buffer_clear(&scratch);
    if (result == REGEX_GAVE_UP)
        search->error = HTTP_ERROR_PATH_TOO_COSTLY;
    if (result == REGEX_NO_MEMORY)
        search->error = HTTP_ERROR_OVERLOADED;
    return result == REGEX_MATCH;
}

static const struct node *find_literal(const struct tree *tree, const struct node *node, struct slice segment)
{
    char room[3 * PATTERN_LONGEST_SEGMENT];

    if (!node->literals.count || segment.length > sizeof room)
        return NULL;
    if (slice_find(segment, '%'))
        segment = (struct slice){room, percent_decode(segment, room)};
    if (tree->caseless) {
        lower(segment, room);
        segment.data = room;
    }
    return table_get(&node->literals, segment);
}

/* A search, where it comes to a list of branches. */
struct fork {
    const struct tree *tree;
    struct tree_search *search;
    struct slice subject; /* of their regexes, not yet decoded */
    struct slice rest;    /* of the path */
};

static NEVER_INLINE void try_indexed(const struct regex_index *index, regex_index_visit *visit,
                                     struct fork fork)
{
    struct buffer scratch = {0};
    struct slice decoded = path_decode(fork.subject, &scratch);

    if (scratch.failed)
        fork.search->error = HTTP_ERROR_OVERLOADED;
    else
        regex_index_walk(index, decoded, visit, &fork);
    buffer_clear(&scratch);
}

static ALWAYS_INLINE void try_each(const struct branch *branch, regex_index_visit *visit, struct fork fork)
{
    if (UNLIKELY(branch->index))
        try_indexed(branch->index, visit, fork);
    else
        for (; branch; branch = branch->next)
            visit(branch, &fork);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than PATTERN_MOST_SEGMENTS */
static void descend(const struct tree *tree, struct tree_search *search, const struct node *node,
                    struct slice rest);

static inline bool try_parameter(const void *thing, void *context)
{
    const struct branch *branch = thing;
    const struct fork *fork = context;

    if (!branch->key.regex || satisfies(fork->search, branch->key.regex, fork->subject))
        descend(fork->tree, fork->search, &branch->node, fork->rest);
    return false;
}

static void descend(const struct tree *tree, struct tree_search *search, const struct node *node,
                    struct slice rest)
{
    for (struct slice segment; node; node = find_literal(tree, node, segment)) {
        offer(search, node, rest);
        if ((!node->literals.count && !node->parameters) || !path_next_segment(&rest, &segment))
            return;
        if (node->parameters)
            try_each(node->parameters, try_parameter, (struct fork){tree, search, segment, rest});
    }
}
/* NOLINTEND(misc-no-recursion) */

static bool may_win(const struct entry *entry, void *search)
{
    return would_win(search, entry) != VERDICT_FAILS;
}

static bool is_worth_trying(struct tree_search *search, const struct node *node)
{
    const struct entry *entry = node->entries;

    if (search->observe)
        return true;
    if (node->index)
        return condition_index_walk(node->index, search->request, may_win, search);
    while (entry && !may_win(entry, search))
        entry = entry->next;
    return entry;
}

static bool try_regex(const void *thing, void *context)
{
    const struct branch *branch = thing;
    const struct fork *fork = context;

    if (is_worth_trying(fork->search, &branch->node) &&
        satisfies(fork->search, branch->key.regex, fork->subject))
        offer(fork->search, &branch->node, fork->rest);
    return false;
}

/* Out of line, so that a host without regexes pays nothing for them. */
static NEVER_INLINE void try_regexes(struct tree_search *search, const struct branch *first)
{
    try_each(first, try_regex,
             (struct fork){.search = search, .subject = search->path, .rest = search->path});
}

/* True once no less specific host can have a better entry. */
static bool search_host(const struct tree *tree, struct tree_search *search, const struct node *root)
{
    if (!root)
        return false;
    /* The target `*` has no segments. */
    descend(tree, search, root, slice_take(search->path, search->path.data[0] == '/' ? UNLIMITED : 0));
    if (root->regexes)
        try_regexes(search, root->regexes);
    return search->winner && search->winner->priority == tree->top_priority;
}

bool tree_has_host(const struct tree *tree, struct slice host)
{
    bool found = table_get(&tree->exact_hosts, host);

    while (!found && host.length) {
        slice_cut(&host, '.');
        found = table_get(&tree->wildcard_hosts, host);
    }
    return found;
}

static void search_hosts(const struct tree *tree, struct tree_search *search)
{
    struct slice domain = search->request->host;

    if (search_host(tree, search, table_get(&tree->exact_hosts, domain)))
        return;
    while (tree->wildcard_hosts.count && domain.length) {
        slice_cut(&domain, '.');
        if (search_host(tree, search, table_get(&tree->wildcard_hosts, domain)))
            return;
    }
    search_host(tree, search, &tree->any_host);
}

void tree_search(const struct tree *tree, struct tree_search *search)
{
    search_hosts(tree, search);
    if (UNLIKELY(search->verdict > VERDICT_HOLDS) && !search->error)
        search->error =
            search->verdict == VERDICT_TOO_COSTLY ? HTTP_ERROR_VALUE_TOO_COSTLY : HTTP_ERROR_OVERLOADED;
}
