#include "route/client_set.h"

/* A range of addresses. NULL has none of them and `whole` has all, so any other node has some but not all. */
struct client_node {
    struct client_node *halves[2];
};

static struct client_node whole = {{&whole, &whole}};

/* The words of one line. */
struct words {
    struct slice rest, item;
    bool negated;
};

/* The node, with the range within it made `fill`, which is NULL or `whole`. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than an address has bits */
static struct client_node *paint(struct arena *arena, struct client_node *node, const struct cidr *range,
                                 unsigned depth, struct client_node *fill)
{
    if (node == fill || depth == range_depth(range))
        return fill;
    if (!node || node == &whole) {
        struct client_node *split = ARENA_NEW(arena, struct client_node);
        *split = (struct client_node){{node, node}};
        node = split;
    }

    struct client_node **half = &node->halves[range_turn(range, depth)];
    *half = paint(arena, *half, range, depth + 1, fill);
    return node->halves[0] == node->halves[1] ? fill : node;
}

/* Empty at the end. */
static struct slice next_word(struct words *words)
{
    struct slice word;

    while (!(word = slice_next_word(&words->item)).length && words->rest.data)
        words->item = slice_cut(&words->rest, ',');
    return word;
}

/* Those that follow `not`, if the line starts with it. */
static struct words words_of(const struct setting *line)
{
    struct words all = {slice_from(line->text), SLICE(""), false}, others = all;

    others.negated = slice_equal(next_word(&others), SLICE("not"));
    return others.negated ? others : all;
}

static size_t count_words(struct words words)
{
    size_t count = 0;

    while (next_word(&words).length)
        count++;
    return count;
}

static bool read_range(struct client_range *range, struct report *report)
{
    if (!slice_equal(range->text, SLICE("not")))
        return cidr_compile(&range->cidr, range->text, range->line->origin, report);
    report_error(report, range->line->origin,
                 "match_client \"%s\" has not in the middle; start a line of its own with it",
                 range->line->text);
    return false;
}

static void apply_line(struct client_set *set, struct arena *arena, const struct setting *line,
                       struct report *report)
{
    struct words words = words_of(line);

    if (!count_words(words))
        report_error(report, line->origin,
                     "match_client \"%s\" names no address; write 10.0.0.0/8, or not 192.0.2.7", line->text);
    set->excludes |= words.negated;
    for (struct client_range range = {.line = line}; (range.text = next_word(&words)).length;) {
        if (!read_range(&range, report))
            continue;
        set->root = paint(arena, set->root, &range.cidr, 0, words.negated ? NULL : &whole);
        if (!words.negated)
            set->ranges[set->range_count++] = range;
    }
}

const struct client_set *client_set_compile(struct arena *arena, const struct setting *lines,
                                            struct report *report)
{
    if (!lines)
        return NULL;

    struct client_set *set = ARENA_NEW(arena, struct client_set);
    size_t listed = 0;
    SETTING_EACH(line, lines)
        listed += words_of(line).negated ? 0 : count_words(words_of(line));
    set->ranges = ARENA_ARRAY(arena, struct client_range, listed);
    set->root = listed ? NULL : &whole;
    /* The order of the lines is not to matter. */
    SETTING_EACH(line, lines)
        if (!words_of(line).negated)
            apply_line(set, arena, line, report);
    SETTING_EACH(line, lines)
        if (words_of(line).negated)
            apply_line(set, arena, line, report);
    return set;
}

bool client_set_has_some_of(const struct client_set *set, const struct cidr *range)
{
    const struct client_node *node = set->root;

    for (unsigned depth = 0, end = range_depth(range); node && node != &whole && depth < end; depth++)
        node = node->halves[range_turn(range, depth)];
    return node;
}

bool client_set_has(const struct client_set *set, const struct ip *ip)
{
    return client_set_has_some_of(set, &(struct cidr){*ip, RANGE_MOST_BITS});
}

bool client_set_is_empty(const struct client_set *set)
{
    return !set->root;
}

static const struct client_node *root_of(const struct client_set *set)
{
    return set ? set->root : &whole;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than an address has bits */
static bool overlap(const struct client_node *a, const struct client_node *b)
{
    if (!a || !b)
        return false;
    return a == &whole || b == &whole || overlap(a->halves[0], b->halves[0]) ||
           overlap(a->halves[1], b->halves[1]);
}

bool client_sets_overlap(const struct client_set *a, const struct client_set *b)
{
    return overlap(root_of(a), root_of(b));
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than an address has bits */
static bool covers(const struct client_node *wide, const struct client_node *narrow)
{
    if (wide == &whole || !narrow)
        return true;
    return wide && covers(wide->halves[0], narrow->halves[0]) && covers(wide->halves[1], narrow->halves[1]);
}

bool client_set_covers(const struct client_set *wide, const struct client_set *narrow)
{
    return covers(root_of(wide), root_of(narrow));
}

void client_set_describe(const struct setting *lines, struct buffer *out)
{
    SETTING_EACH(line, lines)
        buffer_printf(out, "%s %s", line == lines ? "match_client" : ";", line->text);
}
