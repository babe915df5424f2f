/* The index of regexes, beside PCRE2. An input is regexes, a line each, and then subjects, each after "@@".
 */
#include "fuzz.h"
#include "route/need.h"
#include "route/regex_index.h"

/* Each regex is there for any part of a subject, for all of it, and in any letter case. */
enum { MOST_ITEMS = 3 * 6 };

struct trial {
    struct regex_item items[MOST_ITEMS];
    struct slice starts[MOST_ITEMS];
    size_t count, next;
    struct slice subject;
};

void fuzz_prepare(void)
{
}

static void pass_over(struct trial *trial, size_t end)
{
    ASSERT(trial->next <= end);
    for (; trial->next < end; trial->next++)
        ASSERT(regex_match(trial->items[trial->next].regex, trial->subject) != REGEX_MATCH);
}

static bool visit(const void *thing, void *context)
{
    struct trial *trial = context;
    const struct regex_item *item = thing;

    pass_over(trial, (size_t)(item - trial->items));
    ASSERT(slice_starts_with_nocase(trial->subject, trial->starts[trial->next]) ||
           regex_match(item->regex, trial->subject) != REGEX_MATCH);
    trial->next++;
    return false;
}

static void add(struct trial *trial, struct arena *arena, const struct regex *regex)
{
    trial->items[trial->count] = (struct regex_item){regex, &trial->items[trial->count]};
    trial->starts[trial->count++] = need_start(need_of_regex(arena, regex));
}

static void release(void *data)
{
    fuzz_release((struct slice){data, 0});
}

void fuzz_one(struct slice input)
{
    struct arena arena = {0};
    struct regexes regexes = {.arena = &arena};
    struct trial trial = {0};
    const char *fault;

    for (struct slice lines = fuzz_next_part(&input); lines.length && trial.count < MOST_ITEMS;) {
        struct slice text = fuzz_isolate(slice_cut(&lines, '\n'));
        arena_defer(&arena, release, (void *)text.data);
        struct regex *anywhere = regex_compile(&regexes, text, REGEX_ANYWHERE, &fault);
        struct regex *whole = regex_compile(&regexes, text, REGEX_WHOLE, &fault);
        if (anywhere && whole) {
            add(&trial, &arena, anywhere);
            add(&trial, &arena, whole);
            add(&trial, &arena, regex_caseless(anywhere, &arena));
        }
    }

    const struct regex_index *index = regex_index_create(&arena, trial.items, trial.count);
    while (input.data) {
        trial.subject = fuzz_isolate(fuzz_next_part(&input));
        trial.next = 0;
        regex_index_walk(index, trial.subject, visit, &trial);
        pass_over(&trial, trial.count);
        fuzz_release(trial.subject);
    }
    arena_free(&arena);
}
