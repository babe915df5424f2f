#include "route/path_cover.h"

enum { MOST_START_BYTES = PATTERN_MOST_SEGMENTS * (PATTERN_LONGEST_SEGMENT + 1) + 1 };

/* How each of an entry's paths starts, as a regex sees it. */
struct path_start {
    struct slice text;
    bool ends_segment; /* a slash or nothing follows */
    bool is_all;       /* nothing follows */
};

/* A slash within a segment reaches a regex as %2F, in either case. */
static bool is_seen_as_written(const struct segment *segment)
{
    return !segment->is_parameter && !slice_find(segment->text, '/');
}

static struct path_start start_of(const struct entry *entry, char room[MOST_START_BYTES])
{
    const struct pattern *pattern = entry->pattern;
    size_t length = 0;

    if (pattern->regex)
        return (struct path_start){.text = pattern->start};
    for (size_t i = 0; i < entry->depth; i++) {
        const struct segment *segment = &pattern->segments[i];
        room[length++] = '/';
        if (!is_seen_as_written(segment))
            return (struct path_start){.text = {room, length}};
        memcpy(room + length, segment->text.data, segment->text.length);
        length += segment->text.length;
    }
    if (entry->endings == ENDING_SLASH)
        room[length++] = '/';
    /* Without a byte, it also takes the target `*`. */
    return (struct path_start){{room, length},
                               .ends_segment = length && entry->endings != ENDING_SLASH,
                               .is_all = length &&
                                         (entry->endings == ENDING_SLASH || entry->endings == ENDING_NONE)};
}

/* Takes the characters that stand for themselves off a regex, if `start` begins with them. */
static bool take_literal(struct slice *regex, struct slice *start)
{
    while (regex->length && !strchr("^$.[()|?*+{", regex->data[0])) {
        size_t escaped = regex->data[0] == '\\';
        if (escaped && (regex->length < 2 || !strchr("./-", regex->data[1])))
            return false;
        if (!start->length || start->data[0] != regex->data[escaped])
            return false;
        *regex = slice_skip(*regex, escaped + 1);
        *start = slice_skip(*start, 1);
    }
    return true;
}

/* The inside of a text that starts with a group's opening and ends with a parenthesis; or else the text. */
static struct slice ungroup(struct slice text)
{
    if (text.length < 2 || text.data[0] != '(' || slice_end(text)[-1] != ')')
        return text;
    text = slice_between(text.data + 1, slice_end(text) - 1);
    if (slice_starts_with(text, SLICE("?:")))
        return slice_skip(text, 2);
    if (slice_starts_with(text, SLICE("?P<")) ||
        (slice_starts_with(text, SLICE("?<")) && text.length > 2 && ascii_is_letter(text.data[2])))
        slice_cut(&text, '>');
    return text;
}

/* Whether the end of a regex matches all that may follow `known`. */
static bool takes_any_rest(struct slice tail, struct slice known, bool ends_segment, bool has_more)
{
    bool to_the_end = tail.length && slice_end(tail)[-1] == '$';
    struct slice inside = ungroup(slice_take(tail, tail.length - to_the_end));

    if (!tail.length || slice_equal(inside, SLICE(".*")))
        return true;
    if (slice_equal(inside, SLICE(".+")) || slice_equal(tail, SLICE(".")))
        return has_more;
    if (slice_equal(tail, SLICE("(/|$)")) || slice_equal(tail, SLICE("(?:/|$)")))
        return known.length ? known.data[0] == '/' : ends_segment;
    return false;
}

static bool regex_covers(const struct pattern *wide, const struct entry *narrow)
{
    char room[MOST_START_BYTES];
    struct path_start start = start_of(narrow, room);
    struct slice text = slice_from(wide->text), known = start.text;

    if (wide->regex == narrow->pattern->regex)
        return true;
    if (start.is_all)
        return regex_match(wide->regex, start.text) == REGEX_MATCH;
    /* Ignoring case takes no match away, and a match at the start is a match, anchored or not. */
    text = slice_skip(text, slice_starts_with(text, SLICE("(?i)")) ? strlen("(?i)") : 0);
    text = slice_skip(text, slice_starts_with(text, SLICE("^")));
    /* No path is empty. */
    return take_literal(&text, &known) &&
           takes_any_rest(text, known, start.ends_segment, known.length || !start.text.length);
}

static bool segment_covers(const struct segment *wide, const struct segment *narrow)
{
    if (!wide->is_parameter)
        return !narrow->is_parameter && slice_equal(wide->text, narrow->text);
    if (!wide->constraint || wide->constraint == narrow->constraint)
        return true;
    return is_seen_as_written(narrow) && regex_match(wide->constraint, narrow->text) == REGEX_MATCH;
}

static size_t whole_segments(const struct entry *entry)
{
    const struct pattern *pattern = entry->pattern;
    size_t count = entry_known_segments(entry);

    return count - (count && pattern_only_begins(pattern, count - 1));
}

bool path_covers(const struct entry *wide, const struct entry *narrow)
{
    if (wide->pattern->regex)
        return regex_covers(wide->pattern, narrow);

    size_t count = whole_segments(narrow);
    if (wide->depth > count)
        return false;
    for (size_t i = 0; i < wide->depth; i++)
        if (!segment_covers(&wide->pattern->segments[i], &narrow->pattern->segments[i]))
            return false;
    return wide->endings == ENDING_ANY || (wide->depth == count && !(narrow->endings & ~wide->endings));
}
