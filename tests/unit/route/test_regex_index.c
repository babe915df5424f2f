/* Random regexes and subjects, against trying each regex in turn. */
#include <stdlib.h>

#include "config/fixture.h"
#include "http/sample.h"
#include "route/bits.h"
#include "route/literal_set.h"
#include "route/regex_index.h"
#include "route/router.h"

#define PICK(seed, array) (array)[below(seed, COUNT_OF(array))]

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

static const struct regex *compile(const char *text, enum regex_span span)
{
    struct regexes regexes = {.arena = fixture_arena()};
    const char *fault;

    return regex_compile(&regexes, slice_from(text), span, &fault);
}

static bool stop(const void *thing, void *context)
{
    (void)thing, (void)context;
    return true;
}

static bool is_tried(const struct regex *regex, struct slice subject)
{
    struct regex_item item = {regex, regex};

    return regex_index_walk(regex_index_create(fixture_arena(), &item, 1), subject, stop, NULL);
}

static const struct {
    const char *regex, *match, *near_miss; /* the last is NULL where the index can tell nothing */
} examples[] = {
    {"^/api/v[0-9]+/users/(\\d+)$", "/api/v2/users/7", "/api/v2/user/7"},
    {"^/shop", "/shops", "/a/shop"},
    {"\\.(jpg|png)$", "/a.png", "/a.png/b"},
    {"\\.(?:jpe?g|gif)$", "/a.jpg", "/a.jg"},
    {"(?i)/Admin\\b", "/ADMIN/", "/admi"},
    {"^/(?i:en|de)/(?<page>.+)\\.html\\z", "/DE/a.html", "/fr/a.html"},
    {"^/[Pp]hp/v[1-3](/|$)", "/Php/v3", "/php/v4"},
    {"^/a/.*/b$|^/c/.*/d$", "/c//d", "/a//d"},
    {"^/?a(?P<n>bc)+?d{2,3}", "abcbcdd", "/abc"},
    {"^/(?!x)(?<!y)(?>ab|cd)(?=e)", "/cde", "/xab"},
    {"^/\\Qa.(b\\E+\\x41[[:alpha:]]", "/a.(bbAz", "/ax(bbAz"},
    {"^$", "", "a"},
    {"^/новости/", "/новости/1", "/новость/1"},
    {"a|", "b", NULL},
    {"[]|a]", "]", "b"},
    {"ab{0}c", "ac", "ab"},
    {"^[a-z]+\\d*$", "a", NULL},
    {"(?x) a b", "ab", NULL},
    {"(?m)^a$", "b\na\nc", NULL},
    {"a(*ACCEPT)b", "a", NULL},
    {"(*UTF)(?i)k", "\xe2\x84\xaa", NULL},
    {"ab(?#c)?", "a", NULL},
    {"(a)\\1\\142", "aab", NULL},
    {"(a)?(?(1)b|c)", "c", NULL},
    {"ab\\E?", "a", NULL},
    {"ab\\Q\\E?", "a", NULL},
    {"[\\Q]\\E|a]b", "|b", NULL},
    {"[[:<:]]a", "a", NULL},
    {"(?|(a)|(b))c", "bc", "c"},
    {"(a(?i)b|c)d", "Cd", "d"},
    {"^[a-b-d]$", "-", "c"},
    {"(^|/)a\\Z", "a\n", "ba"},
};

TEST_EACH(a_regex_is_tried_on_a_match_and_not_on_a_near_miss, i, COUNT_OF(examples))
{
    const struct regex *regex = compile(examples[i].regex, REGEX_ANYWHERE);

    ck_assert_int_eq(regex_match(regex, slice_from(examples[i].match)), REGEX_MATCH);
    ck_assert(is_tried(regex, slice_from(examples[i].match)));
    ck_assert(examples[i].near_miss ? !is_tried(regex, slice_from(examples[i].near_miss))
                                    : is_tried(regex, SLICE("?")));
}

TEST(a_subject_that_is_too_long_is_tried_and_so_refused)
{
    static char subject[REGEX_LONGEST_SUBJECT + 1];
    const struct regex *regex = compile("a", REGEX_ANYWHERE);

    ck_assert(!is_tried(regex, (struct slice){subject, sizeof subject - 1}));
    ck_assert(is_tried(regex, (struct slice){subject, sizeof subject}));
}

static const char *random_text(unsigned *seed, struct slice alphabet)
{
    size_t length = below(seed, 7);
    char *text = ARENA_ARRAY(fixture_arena(), char, length + 1);

    for (size_t i = 0; i < length; i++)
        text[i] = alphabet.data[below(seed, alphabet.length)];
    return text;
}

static bool holds(struct slice text, struct literal literal)
{
    for (size_t at = 0; at < (literal.at_start ? 1 : text.length); at++)
        if (slice_starts_with_nocase(slice_skip(text, at), literal.text) &&
            (!literal.at_end || at + literal.text.length == text.length))
            return true;
    return false;
}

/* The alphabet is wide, so that some states get tables, and the literals overlap in every way. */
TEST_EACH(a_literal_set_finds_just_the_literals_that_are_there, round, 4)
{
    enum { LITERALS = 400 };
    const struct slice alphabet = SLICE("aaaaaaAAbbbcdefghijklZ/\xff");
    struct literal_set set = {0};
    struct literal literals[LITERALS];
    size_t numbers[LITERALS];
    unsigned seed = (unsigned)round;

    for (size_t i = 0; i < LITERALS; i += literals[i].text.length != 0) {
        literals[i].text = slice_take(slice_from(random_text(&seed, alphabet)), 3);
        literals[i].at_start = !below(&seed, 4);
        literals[i].at_end = !below(&seed, 4);
    }
    for (size_t i = 0; i < LITERALS; i++)
        numbers[i] = literal_set_add(&set, fixture_arena(), literals[i]);
    literal_set_finish(&set, fixture_arena());
    for (int turn = 0; turn < 300; turn++) {
        struct slice text = slice_from(random_text(&seed, alphabet));
        uint64_t found[LITERALS / WORD_BITS + 1] = {0};
        literal_set_search(&set, text, found);
        for (size_t i = 0; i < LITERALS; i++)
            if (bits_have(found, numbers[i]) != holds(text, literals[i]))
                ck_abort_msg("literal %zu is misjudged in %s", i, text.data);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than `depth` */
static const char *random_regex(unsigned *seed, unsigned depth)
{
    static const char *const atoms[] = {"a",        "b",    "ab",    "ba",    "A",    "/",   "/a",  "\\.",
                                        ".",        "[ab]", "[A-B]", "^",     "$",    "\\w", "\\b", "|",
                                        "\\Qa.\\E", "[^a]", "[]a]",  "\\x61", "(?i)", "\\z", "\\A", "[./-]"};
    static const char *const oddities[] = {"(?x) ", "(?m)", "\\1", "(*ACCEPT)",   "\\E",  "\\Q", "(?#|)",
                                           "{",     "]",    "\\K", "[[:alpha:]]", "(?1)", "\\Z", "[\\]|]"};
    static const char *const groups[] = {"(", "(", "(?:", "(?i:", "(?=", "(?!", "(?<=", "(?>", "(?|"};
    static const char *const quantifiers[] = {"?",   "*",   "+",     "??",   "++",
                                              "{0}", "{2}", "{0,2}", "{1,}", "{,1}"};
    const char *text = "";

    for (size_t count = 1 + below(seed, 4); count--;) {
        const char *atom = below(seed, 30) ? PICK(seed, atoms) : PICK(seed, oddities);
        if (depth && !below(seed, 4)) {
            atom = PICK(seed, groups);
            atom = arena_printf(fixture_arena(), "%s%s)", atom, random_regex(seed, depth - 1));
        }
        text = arena_printf(fixture_arena(), "%s%s%s", text, atom,
                            below(seed, 4) ? "" : PICK(seed, quantifiers));
    }
    return text;
}

enum { REGEXES = 150, SUBJECTS = 400 };

struct visits {
    const struct regex_item *items;
    bool seen[REGEXES];
    size_t next;
};

static bool note_visit(const void *thing, void *context)
{
    struct visits *visits = context;
    size_t number = (size_t)((const struct regex_item *)thing - visits->items);

    ASSERT(number >= visits->next);
    visits->seen[number] = true;
    visits->next = number + 1;
    return false;
}

TEST_EACH(each_regex_that_matches_is_visited_once_and_in_order, round, 8)
{
    unsigned seed = (unsigned)round, matched = 0, skipped = 0;
    struct regex_item items[REGEXES];

    for (size_t i = 0; i < REGEXES; i += items[i].regex != NULL) {
        const char *text = random_regex(&seed, 2);
        items[i] = (struct regex_item){compile(text, i % 4 ? REGEX_ANYWHERE : REGEX_WHOLE), &items[i]};
        if (items[i].regex && i % 3 == 0)
            items[i].regex = regex_caseless((struct regex *)items[i].regex, fixture_arena());
    }

    const struct regex_index *index = regex_index_create(fixture_arena(), items, REGEXES);
    for (int i = 0; i < SUBJECTS; i++) {
        struct slice subject = slice_from(random_text(&seed, SLICE("aaabbAB/.]Z\n")));
        struct visits visits = {.items = items};
        regex_index_walk(index, subject, note_visit, &visits);
        for (size_t j = 0; j < REGEXES; j++) {
            bool matches = regex_match(items[j].regex, subject) == REGEX_MATCH;
            if (matches && !visits.seen[j])
                ck_abort_msg("%s was passed over for \"%s\"", regex_text(items[j].regex).data, subject.data);
            matched += matches;
            skipped += !visits.seen[j];
        }
    }
    ck_assert_uint_gt(matched, REGEXES * SUBJECTS / 10);
    ck_assert_uint_gt(skipped, REGEXES * SUBJECTS / 4);
}

/* Where a route can have a regex, and where a request has the subject. */
static const struct {
    const char *before, *after, *target, *field;
    enum regex_span span;
} places[] = {
    {"path_regex = ", "", "", NULL, REGEX_ANYWHERE},
    {"path = /{x:", "}", "/", NULL, REGEX_WHOLE},
    {"match_query = q ~ ", "", "/?q=", NULL, REGEX_ANYWHERE},
    {"match_header = A ~ ", "", NULL, "A: ", REGEX_ANYWHERE},
    {"match_header = Host: h\nmatch_cookie = c ~ ", "", NULL, "Cookie: c=", REGEX_ANYWHERE},
    {"match_header = Host ~ h\nmatch_header = A ~ ", "", NULL, "A: ", REGEX_ANYWHERE},
};

static bool is_fit_for_route(const char *text, const struct regex *regex, const struct regex *const *earlier,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (slice_equal(regex_text(earlier[i]), slice_from(text)))
            return false;
    return regex && !strpbrk(text, " #{") && regex_match(regex, SLICE("")) == REGEX_MISS &&
           regex_match(regex, SLICE("/")) == REGEX_MISS;
}

TEST_EACH(of_many_routes_the_first_whose_regex_matches_wins, round, 2 * COUNT_OF(places))
{
    enum { ROUTES = 30 };
    unsigned seed = (unsigned)round;
    size_t place = (size_t)round / 2;
    const struct regex *regexes[ROUTES];
    const char *text = WEB;
    struct report report = {0};

    for (size_t count = 0; count < ROUTES;) {
        const char *regex = random_regex(&seed, 1);
        if (is_fit_for_route(regex, regexes[count] = compile(regex, places[place].span), regexes, count))
            text = arena_printf(fixture_arena(), "%s[route r%zu]\nrespond = 200\n%s%s%s\n", text, count++,
                                places[place].before, regex, places[place].after);
    }

    const struct config *config = fixture_load_good(text);
    struct router *router = router_compile(fixture_arena(), config, &report);
    router_finish(router, fixture_arena(), &report);
    ck_assert_msg(!report.errors, "%s", buffer_string(&report.text));
    for (int i = 0; i < SUBJECTS; i++) {
        const char *end = random_text(&seed, SLICE("aabbAB.")), *start = place ? "" : "/";
        char first = "abB"[below(&seed, 3)];
        const char *subject = arena_printf(fixture_arena(), "%s%c%s", start, first, end);
        struct request request = places[place].field
                                     ? sample_request("/", arena_printf(fixture_arena(), "Host: h\n%s%s",
                                                                        places[place].field, subject))
                                     : sample_request(arena_printf(fixture_arena(), "%s%s%%%x%s",
                                                                   places[place].target, start, first, end),
                                                      "Host: h");
        enum http_error error;
        const struct route_config *winner = router_match(router, config->listeners[0], &request, &error);
        size_t expected = 0;
        while (expected < ROUTES && regex_match(regexes[expected], slice_from(subject)) != REGEX_MATCH)
            expected++;
        if ((winner ? winner->section.index : ROUTES) != expected)
            ck_abort_msg("r%zu should take %s, in:\n%.3000s", expected, subject, text);
    }
    report_free(&report);
}
