/* PCRE2, with a bound on the work of each match. A regex lives in its arena, and any thread may use it. */
#pragma once

#include "base/table.h"

enum { REGEX_MOST_GROUPS = 32, REGEX_LONGEST_SUBJECT = 8192 };

enum regex_span { REGEX_ANYWHERE, REGEX_WHOLE, REGEX_SPANS };
enum regex_result { REGEX_MISS, REGEX_MATCH, REGEX_GAVE_UP, REGEX_NO_MEMORY };

struct regex;

/* What has been compiled so far, so that equal texts give the same regex. */
struct regexes {
    struct arena *arena;
    struct table by_text[REGEX_SPANS];
};

struct regex_group {
    struct slice name;
    unsigned number;
};

/* Keeps `text`. NULL sets `fault`. */
struct regex *regex_compile(struct regexes *regexes, struct slice text, enum regex_span span,
                            const char **fault);

/* The same expression, blind to letter case. Only while the arena is being built. */
struct regex *regex_caseless(struct regex *regex, struct arena *arena);

struct slice regex_text(const struct regex *regex);
bool regex_is_whole(const struct regex *regex);

enum regex_result regex_match(const struct regex *regex, struct slice subject);

/* The named groups, counting from 0. False past the last. */
bool regex_group(const struct regex *regex, size_t index, struct regex_group *group);

/* Named or not. */
unsigned regex_group_count(const struct regex *regex);

/* False only if it is certain that no subject that starts with this byte, which is no letter, matches. */
bool regex_may_start_with(const struct regex *regex, char byte);

/* True only if it is certain that each match holds this byte, which is no letter. */
bool regex_needs(const struct regex *regex, char byte);

/* Where a group lay in this thread's latest match. False if it took no part. */
bool regex_captured(unsigned number, size_t *start, size_t *end);
