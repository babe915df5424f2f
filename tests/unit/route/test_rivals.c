/* The facet index and the index of rivals, against comparing each with each. */
#include <stdlib.h>

#include "config/fixture.h"
#include "route/facet_index.h"
#include "route/rival_index.h"
#include "route/router.h"
#include "route/ties.h"
#include "route/unguarded_check.h"

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

enum { THINGS = 700, FACETS = 3 };

/* A value in each facet: NULL is none, and one that ends in a star is a beginning. */
struct thing {
    const char *values[FACETS];
};

static bool values_clash(const char *a, const char *b)
{
    for (; a && b && *a != '*' && *b != '*' && (*a || *b); a++, b++)
        if (*a != *b)
            return true;
    return false;
}

static void tell(struct facet_index *index, struct facet *facets, const struct thing *thing)
{
    for (size_t i = 0; i < FACETS; i++) {
        const char *value = thing->values[i];
        if (value)
            (strchr(value, '*') ? facet_index_tell_beginning : facet_index_tell)(
                index, &facets[i], (struct slice){value, strcspn(value, "*")});
    }
}

static bool count_visit(size_t number, void *visits)
{
    ((unsigned *)visits)[number]++;
    return false;
}

/* The values come in runs, which the facet index leaps over. */
TEST_EACH(the_facet_index_leaves_just_those_that_do_not_clash, round, 6)
{
    static const char *const values[] = {NULL, "", "a", "ab", "abc", "b", "ba", "*", "a*", "ab*", "c*"};
    static struct thing things[THINGS];
    struct facet facets[FACETS] = {0};
    struct facet_index index = {.arena = fixture_arena()};
    unsigned seed = (unsigned)round;

    for (size_t i = 0; i < THINGS; i++)
        for (size_t j = 0; j < FACETS; j++)
            things[i].values[j] = i && below(&seed, j ? 150 : 20) ? things[i - 1].values[j]
                                                                  : values[below(&seed, COUNT_OF(values))];
    for (index.pass = PASS_SURVEY; index.pass < PASS_SEEK; index.pass++)
        for (index.number = 0; index.number < THINGS; index.number++)
            tell(&index, facets, &things[index.number]);
    for (size_t i = 0; i < THINGS; i += 3) {
        unsigned visits[THINGS] = {0};
        size_t start = below(&seed, THINGS / 4), end = THINGS - below(&seed, THINGS / 4);
        tell(&index, facets, &things[i]);
        facet_index_walk(&index, start, end, count_visit, visits);
        for (size_t other = 0; other < THINGS; other++) {
            bool is_left = other >= start && other < end;
            for (size_t j = 0; j < FACETS; j++)
                is_left &= !values_clash(things[i].values[j], things[other].values[j]);
            if (visits[other] != is_left)
                ck_abort_msg("%zu visited %zu %u times", i, other, visits[other]);
        }
    }
}

/* A route takes at most one line from each row. # is a digit. */
static const char *const choices[][8] = {
    {"priority = 1", "priority = -1"},
    {"method = GET", "method = HEAD", "method = GET HEAD", "method = PUT, POST", "method = POST"},
    {"listener = web", "listener = inner", "listener = web inner"},
    {"match_header = A: #x", "match_header = a ~ ^#", "match_header = A ~ (?i)^#X$", "match_header = not A",
     "match_header = not A: #x", "match_header = not A ~ ^#", "match_header = A", "match_header = A ~ x$"},
    {"match_query = q: #", "match_query = q#: 1", "match_cookie = q ~ #", "match_header = A ~ #"},
    {"match_client = 10.#.0.0/16", "match_client = 10.0.0.0/8", "match_client = 10.#.0.1, ::1",
     "match_client = not 10.#.0.0/16", "match_client = not 10.0.0.0/8", "match_client = ::/0"},
    {"host = a.test", "host = *.test", "host = *.a.test", "host = #.a.test", "host = test"},
    {"path = /#a", "path = /{x}/#", "path_exact = /#a/", "path_exact = /#a/{x?}", "path_regex = ^/#",
     "path_regex = ^/#a/1", "path = /{x:#[ab]}", "path_exact = /{x:[0-5]a|b}"},
};

enum { ROUTES = 120, CONDITION_ROWS = 6 };

struct sample {
    struct tree tree;
    const struct entry *entries[ROUTES];
};

/* Each route has one entry. Those whose number is even have access rules. */
static void generate(struct sample *sample, unsigned *seed, size_t rows)
{
    struct buffer text = {0};
    struct report ignored = {0};

    buffer_printf(&text, WEB "[listener inner]\nbind = :8081\n");
    for (size_t i = 0; i < ROUTES; i++) {
        buffer_printf(&text, "[route r%zu]\nrespond = 200\n", i);
        for (size_t row = 0; row < rows; row++) {
            const char *line = choices[row][below(seed, COUNT_OF(choices[row]))];
            for (; line && *line; line++)
                buffer_append_byte(&text, (char)(*line == '#' ? '0' + (int)below(seed, 10) : *line));
            buffer_append_byte(&text, '\n');
        }
    }

    const struct config *config = fixture_load_good(buffer_string(&text));
    const struct router *router = router_compile(fixture_arena(), config, &ignored);
    for (size_t i = 0; i < ROUTES; i++) {
        struct rule *rule = (struct rule *)router_rule(router, config->routes[i]);
        rule->restricted = i % 2 == 0;
        sample->entries[i] = tree_add(&sample->tree, fixture_arena(),
                                      entry_make(rule, rule->hosts, rule->patterns,
                                                 rule->patterns->regex ? 0 : rule->patterns->required_count));
    }
    buffer_clear(&text);
    report_free(&ignored);
}

TEST_EACH(an_entry_has_a_tie_if_any_earlier_one_ties_with_it, round, 20)
{
    struct sample sample = {0};
    struct ties ties = {.arena = fixture_arena()};
    unsigned seed = (unsigned)round, tied = 0;

    generate(&sample, &seed, CONDITION_ROWS);
    for (size_t i = 0; i < ROUTES; i++) {
        const struct entry *entry = sample.entries[i], *found = ties_find(&ties, entry, &(struct report){0});
        bool expected = false;
        for (size_t j = 0; j < i; j++)
            expected |= entry_ties(entry, sample.entries[j]);
        if (found ? !entry_ties(entry, found) || found->route_index >= i : expected)
            ck_abort_msg("r%zu is misjudged", i);
        tied += expected;
    }
    ck_assert(tied > ROUTES / 10 && tied < ROUTES * 9 / 10);
}

static bool is_warned_of(const struct entry *const *entries, size_t count)
{
    struct arena arena = {0};
    struct report report = {0};

    unguarded_check(&arena, entries, count, &report);

    bool warned = report.warnings;
    arena_free(&arena);
    report_free(&report);
    return warned;
}

/* Each looks as if all its matches started with /a. Only the last two do. */
static const char *const guards_that_start_alike[] = {
    "^/a[(]|^/b", "^/a\\Q(\\E|^/b", "^/a(?#()|^/b", "^/a(*MARK:()|^/b", "^/a(?C'(')|^/b",
    "^/a\\E?",    "^/a\\Q\\E?",     "^/a(?#)?",     "^/a[0-9](x|b)",    "^/a(\\pL|b)",
};

TEST_EACH(an_open_route_is_warned_of_if_a_guards_regex_takes_its_path, i, COUNT_OF(guards_that_start_alike))
{
    const char *regex = guards_that_start_alike[i];
    const struct config *config =
        fixture_load_good(arena_printf(fixture_arena(),
                                       WEB "[route guard]\nrespond = 200\ndeny = 10.0.0.1\npath_regex = %s\n"
                                           "[route open]\nrespond = 200\npath_exact = /b\n",
                                       regex));
    struct report report = {0};
    struct router *router = router_compile(fixture_arena(), config, &report);
    bool takes_it =
        regex_match(router_rule(router, config->routes[0])->patterns->regex, SLICE("/b")) == REGEX_MATCH;

    ck_assert_int_eq(takes_it, (size_t)i < COUNT_OF(guards_that_start_alike) - 2);
    router_restrict(router, config->routes[0]);
    router_finish(router, fixture_arena(), &report);
    ck_assert_msg((strstr(buffer_string(&report.text), "takes requests") != NULL) == takes_it, "%s", regex);
    report_free(&report);
}

/* Among many guards, the index has regexes to try and lengths to cut at that a pair does not give it. */
TEST_EACH(an_open_route_is_warned_of_among_guards_if_it_is_beside_one_of_them, round, 4)
{
    struct sample sample = {0};
    unsigned seed = (unsigned)round, warned = 0;

    generate(&sample, &seed, COUNT_OF(choices));
    for (size_t open = 1; open < ROUTES; open += 2) {
        const struct entry *safe[ROUTES] = {sample.entries[open]}, *loser = NULL;
        size_t count = 1;
        for (size_t guard = 0; guard < ROUTES; guard += 2) {
            safe[count] = sample.entries[guard];
            if (is_warned_of((const struct entry *[]){safe[0], safe[count]}, 2))
                loser = safe[count];
            else
                count++;
        }
        safe[count] = loser;
        if (is_warned_of(safe, count) || (loser && !is_warned_of(safe, count + 1)))
            ck_abort_msg("r%zu is misjudged", open);
        warned += loser != NULL;
    }
    ck_assert_uint_gt(warned, ROUTES / 10);
}
