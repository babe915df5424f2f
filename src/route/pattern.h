/* One value of `path`, `path_exact` or `path_regex`. */
#pragma once

#include "config/config.h"
#include "request/request.h"
#include "route/regex.h"

enum { PATTERN_LONGEST_SEGMENT = 255, PATTERN_MOST_SEGMENTS = 32 };

/* From the least specific to the most. */
enum pattern_kind { PATTERN_PREFIX, PATTERN_REGEX, PATTERN_EXACT };

struct segment {
    struct slice text;        /* decoded, or a parameter's name */
    struct regex *constraint; /* of a parameter, or NULL */
    bool is_parameter;
};

struct pattern {
    const struct pattern *next; /* of the same route */
    enum pattern_kind kind;
    const char *text; /* NULL for a route that names no path */
    struct regex *regex;
    /* Of a regex, these are what each match is known to start with, and the last may be only a beginning. */
    struct segment *segments;
    size_t segment_count, required_count; /* the others are {name?} */
    struct slice rest;                    /* the name in a final {name:*}, or NO_SLICE */
    size_t parameter_count;
    bool final_slash;
};

/* All of a route's, less those that it reports. */
const struct pattern *patterns_compile(struct regexes *regexes, const struct route_config *route,
                                       struct report *report);

/* The key that gives this kind. */
const char *pattern_key(enum pattern_kind kind);

/* Fills in `parameter_count` names. */
void pattern_names(const struct pattern *pattern, struct slice *names);

/* Gives the request, whose path matches, its parameters. False if memory ran out. */
bool pattern_capture(const struct pattern *pattern, struct request *request);
