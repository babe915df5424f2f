/*
 * Each part of a regex is known either exactly, as the few literals that it can match, or loosely, by what it
 * needs. Exact neighbours are joined, since a longer literal is found in fewer texts. So ^/a/.+\.(jpg|png)$
 * needs "/a/" at the start, and ".jpg" or ".png" at the end.
 */
#include "route/need.h"

enum {
    MOST_LITERALS = 16,     /* of an exact part */
    MOST_MEMBERS = 6,       /* of a class that is exact */
    MOST_JOINED_BYTES = 96, /* where joining makes several copies of one text */
    MOST_NESTING = 32,
};

/* Zeroed, it may match anything. */
struct part {
    struct literal *literals;
    size_t count;      /* 0 if it is loose */
    struct need *need; /* if it is loose */
};

struct reader {
    struct arena *arena;
    struct slice rest;
    unsigned nesting;
    bool is_whole; /* as if each alternative stood between ^ and $ */
    bool quoting;  /* within \Q and \E */
    bool lost;
};

static const struct part anything;

static struct part give_up(struct reader *reader)
{
    reader->lost = true;
    reader->rest.length = 0;
    return anything;
}

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool next_is_among(const struct reader *reader, const char *set)
{
    return reader->rest.length && is_among(reader->rest.data[0], set);
}

static struct slice take(struct reader *reader, size_t count)
{
    struct slice taken = slice_take(reader->rest, count);

    reader->rest = slice_skip(reader->rest, taken.length);
    return taken;
}

static bool consume(struct reader *reader, const char *text)
{
    return reader->rest.length && reader->rest.data[0] == text[0] &&
           slice_starts_with(reader->rest, slice_from(text)) && take(reader, strlen(text)).length;
}

static struct slice take_while_among(struct reader *reader, const char *set)
{
    const char *start = reader->rest.data;

    while (next_is_among(reader, set))
        take(reader, 1);
    return slice_between(start, reader->rest.data);
}

/* Parts, and their sums and products */

static struct part make_exact(struct reader *reader, size_t count)
{
    return (struct part){ARENA_ARRAY(reader->arena, struct literal, count), .count = count};
}

static struct part just(struct reader *reader, struct literal literal)
{
    struct part part = make_exact(reader, 1);

    part.literals[0] = literal;
    return part;
}

static struct part just_text(struct reader *reader, struct slice text)
{
    return just(reader, (struct literal){.text = text});
}

static struct part empty(void)
{
    static struct literal none = {.text = {"", 0}};

    return (struct part){&none, .count = 1};
}

/* A list grows flat, so that a need is no deeper than its regex nests. */
static struct need *combine(struct reader *reader, enum need_kind kind, struct need *list, struct need *more)
{
    if (!list || !more)
        return kind == NEED_ANY ? NULL : list ? list : more;
    if (list->kind != kind) {
        struct need *first = list;
        list = ARENA_NEW(reader->arena, struct need);
        *list = (struct need){.kind = kind, .parts = first};
    }
    more->next = list->parts;
    list->parts = more;
    return list;
}

static struct need *need_of(struct reader *reader, struct part part)
{
    for (size_t i = 0; i < part.count; i++) {
        struct literal literal = part.literals[i];
        if (!literal.text.length && !(literal.at_start && literal.at_end))
            return NULL;
        struct need *one = ARENA_NEW(reader->arena, struct need);
        *one = (struct need){.kind = NEED_LITERAL, .literal = literal};
        part.need = i ? combine(reader, NEED_ANY, part.need, one) : one;
    }
    return part.need;
}

static struct part either(struct reader *reader, struct part a, struct part b)
{
    if (!a.count || !b.count || a.count + b.count > MOST_LITERALS)
        return (struct part){.need = combine(reader, NEED_ANY, need_of(reader, a), need_of(reader, b))};

    struct part sum = make_exact(reader, a.count + b.count);
    memcpy(sum.literals, a.literals, a.count * sizeof *a.literals);
    memcpy(sum.literals + a.count, b.literals, b.count * sizeof *b.literals);
    return sum;
}

static size_t count_bytes(struct part part)
{
    size_t bytes = 0;

    for (size_t i = 0; i < part.count; i++)
        bytes += part.literals[i].text.length;
    return bytes;
}

static bool can_join(struct part a, struct part b)
{
    return b.count && a.count * b.count <= MOST_LITERALS &&
           count_bytes(a) * b.count + count_bytes(b) * a.count <= MOST_JOINED_BYTES;
}

static struct literal join_literals(struct reader *reader, struct literal a, struct literal b)
{
    struct literal joined = {.text = a.text.length ? a.text : b.text,
                             .at_start = a.at_start || (!a.text.length && b.at_start),
                             .at_end = b.at_end || (!b.text.length && a.at_end)};

    if (a.text.length && b.text.length) {
        char *text = ARENA_ARRAY(reader->arena, char, a.text.length + b.text.length);
        memcpy(text, a.text.data, a.text.length);
        memcpy(text + a.text.length, b.text.data, b.text.length);
        joined.text = (struct slice){text, a.text.length + b.text.length};
    }
    return joined;
}

static struct part join(struct reader *reader, struct part a, struct part b)
{
    struct part product = make_exact(reader, a.count * b.count);

    for (size_t i = 0; i < product.count; i++)
        product.literals[i] = join_literals(reader, a.literals[i / b.count], b.literals[i % b.count]);
    return product;
}

/* The syntax */

#define DIGITS "0123456789"
#define SMALL_LETTERS "abcdefghijklmnopqrstuvwxyz"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { SEVERAL = -1 };

/* After a backslash, in a class or outside: the byte that it stands for, or SEVERAL. */
static int read_escaped_byte(struct reader *reader)
{
    struct slice taken = take(reader, 1);
    char c = (char)(taken.length ? taken.data[0] : '0');

    if (!ascii_is_letter(c) && !ascii_is_digit(c))
        return (uint8_t)c;
    if (c == 'x' && reader->rest.length >= 2) {
        struct slice digits = take(reader, 2);
        if (ascii_hex_value(digits.data[0]) >= 0 && ascii_hex_value(digits.data[1]) >= 0)
            return ascii_hex_value(digits.data[0]) * 16 + ascii_hex_value(digits.data[1]);
    }
    if (!is_among(c, "dDwWsShHvVtnrf"))
        give_up(reader);
    return SEVERAL;
}

static struct part just_byte(struct reader *reader, int byte)
{
    char *copy = ARENA_NEW(reader->arena, char);

    *copy = (char)byte;
    return just_text(reader, (struct slice){copy, 1});
}

static int read_member(struct reader *reader)
{
    if (consume(reader, "\\"))
        return read_escaped_byte(reader);
    if (consume(reader, "[:")) {
        if (!take_while_among(reader, "^" SMALL_LETTERS).length || !consume(reader, ":]"))
            give_up(reader);
        return SEVERAL;
    }
    if (!reader->rest.length || consume(reader, "[.") || consume(reader, "[=")) {
        give_up(reader);
        return SEVERAL;
    }
    return (uint8_t)take(reader, 1).data[0];
}

static struct part read_class(struct reader *reader)
{
    char members[MOST_MEMBERS + 1];
    size_t count = 0;
    bool loose = consume(reader, "^");

    /* A bracket that comes first is a member. */
    do {
        int first = read_member(reader), last = first;
        if (!slice_starts_with(reader->rest, SLICE("-]")) && consume(reader, "-"))
            last = read_member(reader);
        loose |= first == SEVERAL || last < first;
        for (int byte = first; byte <= last && !loose; byte++) {
            if (!slice_find((struct slice){members, count}, ascii_lower((char)byte)))
                members[count++] = ascii_lower((char)byte);
            loose = count > MOST_MEMBERS;
        }
    } while (!reader->lost && !consume(reader, "]"));
    if (loose)
        return anything;

    struct part part = make_exact(reader, count);
    const char *bytes = arena_copy(reader->arena, (struct slice){members, count});
    for (size_t i = 0; i < count; i++)
        part.literals[i].text = (struct slice){bytes + i, 1};
    return part;
}

static struct part read_alternatives(struct reader *reader);

/* After "(?": whether the group's start is known. Of the options, m and x change what the rest means. */
static bool read_group_start(struct reader *reader)
{
    if (consume(reader, "<") || consume(reader, "P<")) {
        take_while_among(reader, "_" DIGITS SMALL_LETTERS CAPITALS);
        return consume(reader, ">");
    }
    if (consume(reader, ">") || consume(reader, "|"))
        return true;
    take_while_among(reader, "isnJU-");
    return consume(reader, ":") || next_is_among(reader, ")");
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_NESTING */
static struct part read_group(struct reader *reader)
{
    bool looks_around =
        consume(reader, "?=") || consume(reader, "?!") || consume(reader, "?<=") || consume(reader, "?<!");

    if (reader->nesting == MOST_NESTING ||
        (!looks_around && consume(reader, "?") && !read_group_start(reader)))
        return give_up(reader);
    reader->nesting++;

    struct part inside = read_alternatives(reader);
    reader->nesting--;
    if (!consume(reader, ")"))
        return give_up(reader);
    return looks_around ? empty() : inside;
}

/* Bytes that stand for themselves. Before a quantifier the last is left, since it takes that one alone. */
static struct part read_plain(struct reader *reader)
{
    size_t count = 0;

    while (count < reader->rest.length && !is_among(reader->rest.data[count], "\\^$.[|()?*+{"))
        count++;
    if (!count)
        return give_up(reader);
    count -= count > 1 && count < reader->rest.length && is_among(reader->rest.data[count], "?*+{");
    return just_text(reader, take(reader, count));
}

/* The last byte is always left for the next call, as a quantifier may follow. */
static struct part read_quoted(struct reader *reader)
{
    const char *end = memmem(reader->rest.data, reader->rest.length, "\\E", 2);
    size_t count = end ? (size_t)(end - reader->rest.data) : reader->rest.length;

    if (!count)
        return give_up(reader);

    struct part part = just_text(reader, take(reader, count - (count > 1)));
    reader->quoting = count > 1;
    if (!reader->quoting)
        consume(reader, "\\E");
    return part;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_NESTING */
static struct part read_atom(struct reader *reader)
{
    if (reader->quoting || consume(reader, "\\Q"))
        return read_quoted(reader);
    if (consume(reader, "("))
        return read_group(reader);
    if (consume(reader, "["))
        return read_class(reader);
    if (consume(reader, "."))
        return anything;
    if (consume(reader, "^") || consume(reader, "\\A"))
        return just(reader, (struct literal){SLICE(""), .at_start = true});
    if (consume(reader, "$") || consume(reader, "\\z"))
        return just(reader, (struct literal){SLICE(""), .at_end = true});
    if (consume(reader, "\\b") || consume(reader, "\\B") || consume(reader, "\\Z"))
        return empty();
    if (!consume(reader, "\\"))
        return read_plain(reader);

    int byte = read_escaped_byte(reader);
    return byte == SEVERAL ? anything : just_byte(reader, byte);
}

/* Versions of PCRE2 disagree on any other use of a brace. */
static bool read_count_is_positive(struct reader *reader)
{
    bool has_zeros = take_while_among(reader, "0").length,
         is_positive = take_while_among(reader, DIGITS).length;

    if (consume(reader, ","))
        take_while_among(reader, DIGITS);
    if (!(has_zeros || is_positive) || !consume(reader, "}"))
        give_up(reader);
    return is_positive;
}

static struct part read_quantifier(struct reader *reader, struct part atom)
{
    if (reader->quoting || !next_is_among(reader, "?*+{"))
        return atom;

    char sign = take(reader, 1).data[0];
    bool is_needed = sign == '{' ? read_count_is_positive(reader) : sign == '+';
    if (next_is_among(reader, "?+"))
        take(reader, 1);
    if (sign == '?')
        return either(reader, atom, empty());
    return is_needed ? (struct part){.need = need_of(reader, atom)} : anything;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_NESTING */
static struct part read_sequence(struct reader *reader)
{
    bool is_anchored = reader->is_whole && !reader->nesting;
    struct part run = just(reader, (struct literal){SLICE(""), .at_start = is_anchored});
    struct need *earlier = NULL;
    bool is_exact = true;

    while (reader->rest.length && (reader->quoting || !next_is_among(reader, "|)"))) {
        struct part part = read_quantifier(reader, read_atom(reader));
        if (can_join(run, part)) {
            run = join(reader, run, part);
            continue;
        }
        is_exact = false;
        earlier = combine(reader, NEED_ALL, earlier, need_of(reader, run));
        earlier = combine(reader, NEED_ALL, earlier, part.need);
        run = part.count ? part : empty();
    }
    if (is_anchored)
        run = join(reader, run, just(reader, (struct literal){SLICE(""), .at_end = true}));
    return is_exact ? run : (struct part){.need = combine(reader, NEED_ALL, earlier, need_of(reader, run))};
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_NESTING */
static struct part read_alternatives(struct reader *reader)
{
    struct part sum = read_sequence(reader);

    while (consume(reader, "|"))
        sum = either(reader, sum, read_sequence(reader));
    return sum;
}

struct need *need_of_regex(struct arena *arena, const struct regex *regex)
{
    struct reader reader = {.arena = arena, .rest = regex_text(regex), .is_whole = regex_is_whole(regex)};
    struct part all = read_alternatives(&reader);

    return reader.lost || reader.rest.length ? NULL : need_of(&reader, all);
}

bool need_reads_one_sequence(struct arena *arena, struct slice regex)
{
    struct reader reader = {.arena = arena, .rest = regex};

    read_sequence(&reader);
    return !reader.lost && !reader.rest.length;
}

/* NOLINTNEXTLINE(misc-no-recursion): a need is shallow */
struct slice need_start(const struct need *need)
{
    if (!need || need->kind == NEED_LITERAL)
        return need && need->literal.at_start ? need->literal.text : SLICE("");

    struct slice start = need_start(need->parts);
    for (const struct need *part = need->parts->next; part; part = part->next) {
        struct slice other = need_start(part);
        if (need->kind == NEED_ALL)
            start = other.length > start.length ? other : start;
        while (need->kind == NEED_ANY && !slice_starts_with_nocase(other, start))
            start.length--;
    }
    return start;
}
