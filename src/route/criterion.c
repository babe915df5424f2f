#include "route/criterion.h"

#include "http/target.h"

const char *criterion_key(const struct criterion *criterion)
{
    static const char *const keys[CRITERION_KINDS] = {"match_header", "match_cookie", "match_query"};

    return keys[criterion->kind];
}

/* The name of a query's parameter may hold any character, so there only a space sets `not` or `~` apart. */
static bool is_gap(enum criterion_kind kind, char c)
{
    return kind == CRITERION_QUERY ? c == ' ' : ascii_is_blank(c);
}

/* Leaves the name in `text`. NO_SLICE if the line has no regex: a tilde may be part of a name or a value. */
static struct slice cut_regex(enum criterion_kind kind, struct slice *text)
{
    struct slice line = slice_trim(*text);

    for (size_t i = 0; i + 2 < line.length && line.data[i] != ':' && line.data[i] != '='; i++) {
        if (is_gap(kind, line.data[i]) && line.data[i + 1] == '~' && is_gap(kind, line.data[i + 2])) {
            /* A final blank is there because quotes kept it. */
            struct slice regex = slice_between(slice_trim(slice_skip(line, i + 2)).data, slice_end(*text));
            *text = slice_take(line, i);
            return regex;
        }
    }
    return NO_SLICE;
}

/* Alone, the word is a name. */
static bool cut_not(enum criterion_kind kind, struct slice *name)
{
    const struct slice word = SLICE("not");

    if (name->length <= word.length || !slice_starts_with(*name, word) ||
        !is_gap(kind, name->data[word.length]))
        return false;
    *name = slice_trim(slice_skip(*name, word.length));
    return true;
}

static bool is_name(enum criterion_kind kind, struct slice name)
{
    return kind == CRITERION_QUERY ? name.length && !slice_find(name, '=') : is_token(name);
}

/* Such a line is valid, but is compared letter for letter. NULL if nothing in it looks like an operator. */
static const char *cure_for_lookalike(const struct criterion *criterion)
{
    struct slice name = criterion->name, value = criterion->value;
    struct slice first = slice_next_word(&name), second = slice_next_word(&name);

    if (second.length && slice_equal_nocase(first, SLICE("not")))
        return "to negate it, start with one not in lower case";
    if (slice_starts_with(second, SLICE("~")) || slice_starts_with(second, SLICE("!~")) ||
        slice_starts_with(value, SLICE("~ ")) || slice_starts_with(value, SLICE("~*")) ||
        slice_starts_with(value, SLICE("~^")))
        return "for a regular expression write [not] Name ~ REGEX, with no colon, and (?i) to ignore case";
    return NULL;
}

static struct slice subject_of(struct arena *arena, enum criterion_kind kind, struct slice name)
{
    char *key = ARENA_ARRAY(arena, char, 1 + name.length);

    key[0] = (char)kind;
    for (size_t i = 0; i < name.length; i++)
        key[1 + i] = (char)(kind == CRITERION_HEADER ? ascii_lower(name.data[i]) : name.data[i]);
    return (struct slice){key, 1 + name.length};
}

struct criterion criterion_compile(struct regexes *regexes, enum criterion_kind kind,
                                   const struct setting *line, struct report *report)
{
    struct criterion criterion = {.kind = kind, .line = line};
    struct slice rest = slice_from(line->text), regex = cut_regex(kind, &rest);
    const char *fault = NULL;

    criterion.name = slice_trim(slice_cut(&rest, ':'));
    criterion.value = slice_trim(rest);
    criterion.negated = cut_not(kind, &criterion.name);
    criterion.subject = subject_of(regexes->arena, kind, criterion.name);
    if (!is_name(kind, criterion.name))
        fault = "is malformed; write Name, or Name: value, or Name ~ REGEX, perhaps after not";
    else if (regex.data)
        criterion.regex = regex_compile(regexes, regex, REGEX_ANYWHERE, &fault);
    if (fault)
        report_error(report, line->origin, "%s \"%s\" %s", criterion_key(&criterion), line->text, fault);
    else if ((fault = cure_for_lookalike(&criterion)))
        report_warning(report, line->origin, "%s \"%s\" is taken literally; %s", criterion_key(&criterion),
                       line->text, fault);
    return criterion;
}

/* As a form is read: a plus is a space. */
static char take_decoded(struct slice *encoded)
{
    char decoded[3];
    bool escaped = encoded->length >= 3 && percent_decode(slice_take(*encoded, 3), decoded) == 1;

    if (!escaped)
        decoded[0] = (char)(encoded->data[0] == '+' ? ' ' : encoded->data[0]);
    *encoded = slice_skip(*encoded, escaped ? 3 : 1);
    return decoded[0];
}

static bool decodes_to(struct slice encoded, struct slice plain)
{
    for (; encoded.length && plain.length; plain = slice_skip(plain, 1))
        if (take_decoded(&encoded) != plain.data[0])
            return false;
    return !encoded.length && !plain.length;
}

static struct slice query_get(struct slice query, struct slice name)
{
    while (query.length) {
        struct slice value = slice_cut(&query, '&');
        if (decodes_to(slice_cut(&value, '='), name))
            return value.data ? value : SLICE("");
    }
    return NO_SLICE;
}

static struct slice value_as_sent(const struct criterion *criterion, const struct request *request)
{
    if (criterion->kind == CRITERION_QUERY)
        return query_get(request->query, criterion->name);
    return criterion->kind == CRITERION_HEADER ? head_get_named(request->head, criterion->name)
                                               : head_get_cookie(request->head, criterion->name);
}

struct slice criterion_read(const struct criterion *criterion, const struct request *request,
                            struct buffer *scratch)
{
    struct slice value = value_as_sent(criterion, request);

    if (criterion->kind != CRITERION_QUERY || !value.length)
        return value;
    while (value.length)
        buffer_append_byte(scratch, take_decoded(&value));
    return buffer_slice(scratch);
}

static enum verdict verdict_of(const struct criterion *criterion, bool passes)
{
    return passes != criterion->negated ? VERDICT_HOLDS : VERDICT_FAILS;
}

static enum verdict judge_by_regex(const struct criterion *criterion, const struct request *request)
{
    struct buffer scratch = {0};
    struct slice value = criterion_read(criterion, request, &scratch);
    enum regex_result result = scratch.failed ? REGEX_NO_MEMORY
                               : value.data   ? regex_match(criterion->regex, value)
                                              : REGEX_MISS;

    buffer_clear(&scratch);
    if (result == REGEX_GAVE_UP)
        return VERDICT_TOO_COSTLY;
    return result == REGEX_NO_MEMORY ? VERDICT_NO_MEMORY : verdict_of(criterion, result == REGEX_MATCH);
}

enum verdict criterion_judge(const struct criterion *criterion, const struct request *request)
{
    if (criterion->regex)
        return judge_by_regex(criterion, request);

    struct slice value = value_as_sent(criterion, request);
    if (!value.data || !criterion->value.data)
        return verdict_of(criterion, value.data);
    return verdict_of(criterion, criterion->kind == CRITERION_QUERY ? decodes_to(value, criterion->value)
                                                                    : slice_equal(value, criterion->value));
}

bool criteria_share_name(const struct criterion *a, const struct criterion *b)
{
    return slice_equal(a->subject, b->subject);
}

/* Leaving `not` aside: whether each value that passes `a` passes `b`. */
static bool passes_too(const struct criterion *a, const struct criterion *b)
{
    if (b->regex)
        return a->value.data ? regex_match(b->regex, a->value) == REGEX_MATCH : a->regex == b->regex;
    return !b->value.data || (a->value.data && slice_equal(a->value, b->value));
}

/* Leaving `not` aside: whether `a` names a value that `b` turns down. */
static bool is_turned_down(const struct criterion *a, const struct criterion *b)
{
    if (!a->value.data)
        return false;
    if (b->regex)
        return regex_match(b->regex, a->value) == REGEX_MISS;
    return b->value.data && !slice_equal(a->value, b->value);
}

bool criteria_contradict(const struct criterion *a, const struct criterion *b)
{
    /* A request without the name satisfies any two negations. */
    if ((a->negated && b->negated) || !criteria_share_name(a, b))
        return false;
    if (a->negated || b->negated)
        return a->negated ? passes_too(b, a) : passes_too(a, b);
    return is_turned_down(a, b) || is_turned_down(b, a);
}

bool criterion_implies(const struct criterion *a, const struct criterion *b)
{
    struct criterion opposite = *b;

    opposite.negated = !b->negated;
    return criteria_contradict(a, &opposite);
}
