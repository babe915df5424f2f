/* Reads from a regex which literals a text must hold if it is to match, whatever their letter case. */
#pragma once

#include "route/literal_set.h"
#include "route/regex.h"

enum need_kind { NEED_LITERAL, NEED_ALL, NEED_ANY };

/* NULL needs nothing. */
struct need {
    enum need_kind kind;
    struct need *parts, *next;
    struct literal literal;
    size_t number; /* for the caller */
};

/* It may ask too little but never too much, and so is NULL if any of the regex's syntax is unknown here. */
struct need *need_of_regex(struct arena *arena, const struct regex *regex);

/* Whether all of a regex's syntax is known here, and it has no alternatives but within groups. */
bool need_reads_one_sequence(struct arena *arena, struct slice regex);

/* How each text that meets the need starts, in some letter case. It may be empty. */
struct slice need_start(const struct need *need);
