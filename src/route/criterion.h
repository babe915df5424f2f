/*
 * One line of match_header, match_cookie or match_query: a test of the value that a request has under a name.
 * Of repeats the first counts. So no request has two values for a name, and none satisfies both a line and
 * its negation.
 */
#pragma once

#include "config/config.h"
#include "request/request.h"
#include "route/regex.h"

enum criterion_kind { CRITERION_HEADER, CRITERION_COOKIE, CRITERION_QUERY, CRITERION_KINDS };

/* The last two leave it open, with `not` as without. */
enum verdict { VERDICT_FAILS, VERDICT_HOLDS, VERDICT_TOO_COSTLY, VERDICT_NO_MEMORY };

struct criterion {
    enum criterion_kind kind;
    bool negated;
    struct slice name, value;
    struct slice subject;      /* its kind and name as one key, the same for all that test the same value */
    const struct regex *regex; /* with neither this nor a value, it is enough to be there */
    const struct setting *line;
};

struct criterion criterion_compile(struct regexes *regexes, enum criterion_kind kind,
                                   const struct setting *line, struct report *report);

const char *criterion_key(const struct criterion *criterion);

/* The request's value under the criterion's name, decoded, or NO_SLICE. It may lie in `scratch`, which starts
 * empty and which the caller checks for failure. */
struct slice criterion_read(const struct criterion *criterion, const struct request *request,
                            struct buffer *scratch);

enum verdict criterion_judge(const struct criterion *criterion, const struct request *request);

static inline bool criterion_demands_value(const struct criterion *criterion)
{
    return criterion->value.data && !criterion->negated;
}

static inline bool criterion_demands_regex(const struct criterion *criterion)
{
    return criterion->regex && !criterion->negated;
}

bool criteria_share_name(const struct criterion *a, const struct criterion *b);

/* Whether each request that satisfies `a` satisfies `b`. False where regexes leave it in doubt. */
bool criterion_implies(const struct criterion *a, const struct criterion *b);

/* Whether no request satisfies both. False where regexes leave it in doubt. */
bool criteria_contradict(const struct criterion *a, const struct criterion *b);
