#include "route/pattern.h"

#include "http/target.h"
#include "route/need.h"
#include "route/numbered_groups.h"
#include "route/path_variants.h"

/* Each step of parsing returns what is wrong, or NULL. */
struct parser {
    struct regexes *regexes;
    struct pattern *pattern;
    struct slice rest;
};

static bool is_name(struct slice name)
{
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        if (!ascii_is_letter(c) && c != '_' && (i == 0 || (!ascii_is_digit(c) && c != '-')))
            return false;
    }
    return name.length > 0;
}

static bool has_parameter(const struct pattern *pattern, struct slice name)
{
    for (size_t i = 0; i < pattern->segment_count; i++)
        if (pattern->segments[i].is_parameter && slice_equal_nocase(pattern->segments[i].text, name))
            return true;
    return false;
}

/* Takes off the braces that start the text and returns their inside, where a regex may have its own. */
static struct slice take_braces(struct slice *text)
{
    for (size_t i = 0, depth = 0; i < text->length; i++) {
        if (text->data[i] == '\\') {
            i++;
        } else if (text->data[i] == '{') {
            depth++;
        } else if (text->data[i] == '}' && --depth == 0) {
            struct slice inside = {text->data + 1, i - 1};
            *text = slice_skip(*text, i + 1);
            return inside;
        }
    }
    return NO_SLICE;
}

static const char *add_segment(struct pattern *pattern, struct segment segment, bool optional)
{
    if (pattern->segment_count == PATTERN_MOST_SEGMENTS)
        return "has more than 32 segments; shorten it";
    if (!optional && pattern->required_count < pattern->segment_count)
        return "goes on after an optional parameter; keep those to the end";
    pattern->segments[pattern->segment_count++] = segment;
    pattern->required_count += !optional;
    return NULL;
}

static const char *parse_parameter(struct parser *parser)
{
    struct pattern *pattern = parser->pattern;
    struct slice constraint = take_braces(&parser->rest);
    const char *fault = NULL;

    if (!constraint.data)
        return "has a brace that is not closed; close it, or write %7B";
    if (parser->rest.length && parser->rest.data[0] != '/')
        return "has a parameter that is not a whole segment; use path_regex for that";

    struct segment segment = {.text = slice_cut(&constraint, ':'), .is_parameter = true};
    bool optional = segment.text.length && slice_end(segment.text)[-1] == '?';
    segment.text.length -= optional;
    if (!is_name(segment.text) || (constraint.data && !constraint.length))
        return "has a malformed parameter; write {name}, {name?}, {name:REGEX} or {name:*}";
    if (has_parameter(pattern, segment.text))
        return "has two parameters of one name; rename one";
    pattern->parameter_count++;
    if (constraint.data && slice_equal(constraint, SLICE("*"))) {
        pattern->rest = segment.text;
        return parser->rest.length ? "goes on after a parameter that takes the rest; end it there" : NULL;
    }
    if (constraint.data)
        segment.constraint = regex_compile(parser->regexes, constraint, REGEX_WHOLE, &fault);
    return fault ? fault : add_segment(pattern, segment, optional);
}

static const char *parse_literal(struct parser *parser)
{
    struct slice text = NO_SLICE;

    path_next_segment(&parser->rest, &text);
    if (slice_find(text, '?') || slice_find(text, '#'))
        return "has a query or a fragment; give the path alone, and see match_query";
    if (slice_find(text, '{') || slice_find(text, '}'))
        return "has a parameter that is not a whole segment; use path_regex for that";
    if (slice_find(text, '*'))
        return "has a star; `path` is a prefix, so /api covers all below it, and {name} is any one segment";
    if (!target_is_clean(text))
        return "has a blank; write %20 for one, or repeat the key for another path";
    if (text.length > PATTERN_LONGEST_SEGMENT)
        return "has a segment of more than 255 bytes; shorten it";
    if (path_has_dot_segment((struct slice){text.data - 1, text.length + 1}) || path_hides_dots(text))
        return "has a dot segment, which no request keeps; leave it out";
    if (slice_find(text, '%')) {
        char *decoded = ARENA_ARRAY(parser->regexes->arena, char, text.length);
        text = (struct slice){decoded, percent_decode(text, decoded)};
    }
    return add_segment(parser->pattern, (struct segment){.text = text}, false);
}

static void make_room_for_segments(const struct parser *parser)
{
    size_t slashes = 0;

    for (size_t i = 0; i < parser->rest.length; i++)
        slashes += parser->rest.data[i] == '/';
    parser->pattern->segments = ARENA_ARRAY(parser->regexes->arena, struct segment, slashes);
}

static const char *parse_path(struct parser *parser)
{
    const char *fault = NULL;

    if (!slice_starts_with(parser->rest, SLICE("/")))
        return "does not start with a slash; add one";
    parser->pattern->final_slash = slice_end(parser->rest)[-1] == '/';
    while (parser->rest.length && !fault) {
        if (parser->rest.data[0] == '/')
            parser->rest = slice_skip(parser->rest, 1);
        else
            fault = parser->rest.data[0] == '{' ? parse_parameter(parser) : parse_literal(parser);
    }
    return fault;
}

/* Whether a parenthesis may open no group, or a quantifier stand apart from what it repeats. */
static bool may_mislead(const char *text)
{
    if (strstr(text, "\\Q") || strstr(text, "\\E") || strchr(text, '#'))
        return true;
    return strchr(text, '|') &&
           (strchr(text, '[') || strstr(text, "\\c") || strstr(text, "(*") || strstr(text, "(?C"));
}

static bool has_outer_alternatives(struct slice text)
{
    for (size_t i = 0, depth = 0; i < text.length; i++) {
        if (text.data[i] == '|' && depth == 0)
            return true;
        depth += text.data[i] == '(';
        depth -= text.data[i] == ')' && depth;
        i += text.data[i] == '\\';
    }
    return false;
}

/* What every match of a regex starts with, as far as that is plain to see. */
static struct slice literal_start(struct arena *arena, const char *regex)
{
    struct slice text = slice_from(regex);
    size_t length = 0;

    if (!slice_starts_with(text, SLICE("^/")))
        return NO_SLICE;
    if (may_mislead(regex) ? !need_reads_one_sequence(arena, text) : has_outer_alternatives(text))
        return NO_SLICE;
    text = slice_skip(text, 1);
    while (length < text.length && !strchr("\\.[($?*+{%", text.data[length]))
        length++;
    return slice_take(text, length - (length < text.length && strchr("?*{", text.data[length])));
}

static const char *parse_regex(struct parser *parser)
{
    struct pattern *pattern = parser->pattern;
    const char *fault = NULL;

    if (!(pattern->regex = regex_compile(parser->regexes, parser->rest, REGEX_ANYWHERE, &fault)))
        return fault;
    for (struct regex_group group; regex_group(pattern->regex, pattern->parameter_count, &group);)
        pattern->parameter_count++;

    struct slice start = literal_start(parser->regexes->arena, pattern->text);
    pattern->start = start;
    pattern->final_slash = start.length && slice_end(start)[-1] == '/';
    for (struct slice text; path_next_segment(&start, &text);)
        pattern->segments[pattern->segment_count++].text = text;
    return NULL;
}

const char *pattern_key(enum pattern_kind kind)
{
    static const char *const keys[] = {
        [PATTERN_PREFIX] = "path", [PATTERN_REGEX] = "path_regex", [PATTERN_EXACT] = "path_exact"};

    return keys[kind];
}

static struct pattern *compile(struct regexes *regexes, enum pattern_kind kind, const struct setting *setting,
                               struct report *report)
{
    struct parser parser = {regexes, ARENA_NEW(regexes->arena, struct pattern), slice_from(setting->text)};

    *parser.pattern = (struct pattern){.kind = kind, .text = setting->text, .origin = setting->origin};
    make_room_for_segments(&parser);

    const char *fault = kind == PATTERN_REGEX ? parse_regex(&parser) : parse_path(&parser);
    if (fault)
        report_error(report, setting->origin, "%s \"%s\" %s", pattern_key(kind), setting->text, fault);
    return fault ? NULL : parser.pattern;
}

const struct pattern *patterns_compile(struct regexes *regexes, const struct route_config *route,
                                       struct report *report)
{
    static const struct pattern any_path = {.kind = PATTERN_PREFIX};
    const struct setting *settings[] = {[PATTERN_PREFIX] = route->path,
                                        [PATTERN_REGEX] = route->path_regex,
                                        [PATTERN_EXACT] = route->path_exact};
    const struct pattern *first = NULL, **end = &first;

    if (!route->path && !route->path_regex && !route->path_exact)
        return &any_path;

    unsigned wanted = route->path_regex ? numbered_groups_wanted(route) : 0;
    for (enum pattern_kind kind = PATTERN_PREFIX; kind <= PATTERN_EXACT; kind++) {
        SETTING_EACH(setting, settings[kind]) {
            struct pattern *pattern = compile(regexes, kind, setting, report);
            if (pattern) {
                if (pattern->regex)
                    pattern->numbered_groups = wanted & numbered_groups_of(pattern->regex);
                *end = pattern;
                end = &pattern->next;
            }
        }
    }
    return first;
}

/* Fills in `parameter_count` names. */
static void list_names(const struct pattern *pattern, struct slice *names)
{
    struct regex_group group;

    for (size_t i = 0; pattern->regex && regex_group(pattern->regex, i, &group); i++)
        *names++ = group.name;
    for (size_t i = 0; i < pattern->segment_count; i++)
        if (pattern->segments[i].is_parameter)
            *names++ = pattern->segments[i].text;
    if (pattern->rest.data)
        *names = pattern->rest;
}

struct template_scope patterns_scope(struct arena *arena, const struct pattern *patterns)
{
    size_t count = 0;
    unsigned groups = 0;

    for (const struct pattern *pattern = patterns; pattern; pattern = pattern->next) {
        count += pattern->parameter_count;
        groups |= pattern->regex ? numbered_groups_of(pattern->regex) : 0;
    }
    count += (size_t)__builtin_popcount(groups);
    if (!count)
        return (struct template_scope){0};

    struct slice *names = ARENA_ARRAY(arena, struct slice, count), *next = names;
    for (const struct pattern *pattern = patterns; pattern; pattern = pattern->next) {
        list_names(pattern, next);
        next += pattern->parameter_count;
    }
    for (unsigned number = 1; groups >> number; number++)
        *next++ = numbered_group_name(number);
    return (struct template_scope){.parameters = names, .parameter_count = count};
}

static void capture_segments(const struct pattern *pattern, struct slice path, struct parameter *out)
{
    struct slice value;

    for (size_t i = 0; i < pattern->segment_count && path_next_segment(&path, &value); i++)
        if (pattern->segments[i].is_parameter)
            *out++ = (struct parameter){pattern->segments[i].text, value};
    if (pattern->rest.data && path_next_segment(&path, &value))
        *out = (struct parameter){pattern->rest, slice_between(value.data, slice_end(path))};
}

/* Other expressions may have run since this one won, so it runs again. */
static bool capture_groups(const struct pattern *pattern, struct slice path, struct parameter *out)
{
    const struct regex *regex = pattern->regex;
    struct buffer scratch = {0};
    struct slice subject = path_decode(path, &scratch);
    bool matched = !scratch.failed && regex_match(regex, subject) == REGEX_MATCH;
    struct regex_group group;
    size_t start, end;

    for (size_t i = 0; matched && regex_group(regex, i, &group); i++)
        if (regex_captured(group.number, &start, &end))
            *out++ = (struct parameter){group.name, path_raw_span(path, start, end)};
    for (unsigned number = 1; matched && pattern->numbered_groups >> number; number++)
        if (pattern->numbered_groups >> number & 1 && regex_captured(number, &start, &end))
            *out++ = (struct parameter){numbered_group_name(number), path_raw_span(path, start, end)};
    buffer_clear(&scratch);
    return matched;
}

bool pattern_capture(const struct pattern *pattern, struct request *request)
{
    size_t count = pattern->parameter_count + (size_t)__builtin_popcount(pattern->numbered_groups);
    struct parameter *parameters = request_make_parameters(request, count);

    if (!parameters)
        return false;
    if (pattern->regex)
        return capture_groups(pattern, request->path, parameters);
    capture_segments(pattern, request->path, parameters);
    return true;
}
