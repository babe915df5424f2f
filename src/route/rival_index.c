/* Puts what an entry asks of a request as values in the facets of an index. */
#include "route/rival_index.h"

#include <stdlib.h>

#include "route/facet_index.h"
#include "route/need.h"

/* Each literal is tried on this many regexes of its subject, and each set of clients on this many others. */
enum { MOST_TRIED = 8 };

#define YES SLICE("y")
#define NO SLICE("n")

/* The facets of one segment of the path, or of one field, cookie or parameter. */
struct subject {
    struct facet value, presence, first_regex;
    /* Two regexes may overlap for all that is known. So literals seek among regexes' starts, and the reverse.
     */
    struct facet literals, starts;
    bool has_literals;
    struct table by_excluded_value, by_regex; /* facets of yes or no */
    const struct regex *tried[MOST_TRIED];
    size_t tried_count;
};

struct rival_index {
    struct facet_index facets;
    struct rivalry rivalry;
    struct entry_array filed;
    struct facet host, method, listener, client;
    struct subject *segments[PATTERN_MOST_SEGMENTS + 1];
    struct table by_name;
    struct {
        const struct client_set *clients; /* which has a line with `not` */
        struct facet within;
    } exclusions[MOST_TRIED];
    size_t exclusion_count;
};

static void make_facet(struct rival_index *index, struct table *table, struct slice key)
{
    if (!table_get(table, key))
        table_put(table, index->facets.arena, key, ARENA_NEW(index->facets.arena, struct facet));
}

static void answer(struct rival_index *index, const struct table *table, struct slice question, bool yes)
{
    struct facet *facet = table_get(table, question);

    if (facet)
        facet_index_tell(&index->facets, facet, yes ? YES : NO);
}

static struct slice lowered(struct rival_index *index, struct slice text)
{
    return slice_lower(text, ARENA_ARRAY(index->facets.arena, char, text.length));
}

/* Where regexes are too many to try, their starts set them apart from literals. */
static void tell_start(struct rival_index *index, struct subject *subject, const struct regex *regex)
{
    struct facet_index *facets = &index->facets;

    if (facets->pass != PASS_SURVEY && (!subject->has_literals || subject->tried_count < MOST_TRIED))
        return;

    struct slice start = lowered(index, need_start(need_of_regex(facets->arena, regex)));
    if (facets->pass != PASS_SEEK)
        facet_index_tell_beginning(facets, &subject->starts, start);
    if (facets->pass != PASS_FILE)
        facet_index_tell_beginning(facets, &subject->literals, start);
}

/* Equal texts give the same regex. */
static void tell_regex(struct rival_index *index, struct subject *subject, const struct regex *regex,
                       bool matches)
{
    if (index->facets.pass == PASS_SURVEY && !table_get(&subject->by_regex, regex_text(regex))) {
        bool is_tried = subject->tried_count < MOST_TRIED;
        if (is_tried)
            subject->tried[subject->tried_count++] = regex;
        if (is_tried || !matches)
            make_facet(index, &subject->by_regex, regex_text(regex));
    }
    answer(index, &subject->by_regex, regex_text(regex), matches);
    if (matches)
        tell_start(index, subject, regex);
}

static void tell_literal(struct rival_index *index, struct subject *subject, struct slice value)
{
    subject->has_literals = true;
    if (index->facets.pass == PASS_SURVEY)
        return;
    if (subject->tried_count == MOST_TRIED)
        facet_index_tell(&index->facets,
                         index->facets.pass == PASS_FILE ? &subject->literals : &subject->starts,
                         lowered(index, value));
    facet_index_tell(&index->facets, &subject->value, value);
    answer(index, &subject->by_excluded_value, value, true);
    for (size_t i = 0; i < subject->tried_count; i++) {
        enum regex_result result = regex_match(subject->tried[i], value);
        if (result == REGEX_MATCH || result == REGEX_MISS)
            answer(index, &subject->by_regex, regex_text(subject->tried[i]), result == REGEX_MATCH);
    }
}

/* Read backwards, a wildcard is a beginning. */
static void tell_host(struct rival_index *index, const struct host *host)
{
    if (!host->text)
        return;

    size_t length = host->name.length;
    char *reversed = ARENA_ARRAY(index->facets.arena, char, length + 1);
    for (size_t i = 0; i < length; i++)
        reversed[i] = host->name.data[length - 1 - i];
    reversed[length] = '.';
    if (host->exact)
        facet_index_tell(&index->facets, &index->host, (struct slice){reversed, length});
    else
        facet_index_tell_beginning(&index->facets, &index->host, (struct slice){reversed, length + 1});
}

static struct subject *segment_at(struct rival_index *index, size_t depth)
{
    if (!index->segments[depth])
        index->segments[depth] = ARENA_NEW(index->facets.arena, struct subject);
    return index->segments[depth];
}

static void tell_path(struct rival_index *index, const struct entry *entry)
{
    size_t count = entry_known_segments(entry), depth = 0;

    for (; depth < LESSER(count, (size_t)PATTERN_MOST_SEGMENTS); depth++) {
        const struct segment *segment = &entry->pattern->segments[depth];
        struct subject *subject = segment_at(index, depth);
        facet_index_tell(&index->facets, &subject->presence, YES);
        if (segment->constraint)
            tell_regex(index, subject, segment->constraint, true);
        else if (pattern_only_begins(entry->pattern, depth))
            facet_index_tell_beginning(&index->facets, &subject->value, segment->text);
        else if (!segment->is_parameter)
            tell_literal(index, subject, segment->text);
    }
    if (entry->endings == ENDING_ANY)
        return;
    if (entry->endings & ENDING_NONE)
        facet_index_tell(&index->facets, &segment_at(index, depth)->presence, NO);
    if (entry->endings & ENDING_SLASH)
        facet_index_tell(&index->facets, &segment_at(index, depth)->presence, SLICE("/"));
}

static void tell_criterion(struct rival_index *index, const struct conditions *conditions,
                           const struct criterion *criterion)
{
    struct subject *subject = table_get(&index->by_name, criterion->subject);

    if (!subject) {
        subject = ARENA_NEW(index->facets.arena, struct subject);
        table_put(&index->by_name, index->facets.arena, criterion->subject, subject);
    }
    if (!criterion->negated || (!criterion->regex && !criterion->value.data))
        facet_index_tell(&index->facets, &subject->presence, criterion->negated ? NO : YES);
    if (criterion->regex) {
        tell_regex(index, subject, criterion->regex, !criterion->negated);
        if (index->rivalry.regexes_part && !criterion->negated &&
            conditions_first_regex(conditions, criterion) == criterion)
            facet_index_tell(&index->facets, &subject->first_regex, regex_text(criterion->regex));
    } else if (criterion_demands_value(criterion)) {
        tell_literal(index, subject, criterion->value);
    } else if (criterion->value.data) {
        make_facet(index, &subject->by_excluded_value, criterion->value);
        answer(index, &subject->by_excluded_value, criterion->value, false);
    }
}

static void note_exclusion(struct rival_index *index, const struct client_set *clients)
{
    for (size_t i = 0; i < index->exclusion_count; i++)
        if (client_set_covers(index->exclusions[i].clients, clients) &&
            client_set_covers(clients, index->exclusions[i].clients))
            return;
    if (index->exclusion_count < MOST_TRIED)
        index->exclusions[index->exclusion_count++].clients = clients;
}

static void tell_clients(struct rival_index *index, const struct client_set *clients)
{
    char turns[1 + RANGE_MOST_BITS];

    for (size_t i = 0; i < clients->range_count; i++) {
        unsigned count = range_depth(&clients->ranges[i].cidr);
        for (unsigned depth = 0; depth < count; depth++)
            turns[depth] = (char)range_turn(&clients->ranges[i].cidr, depth);
        facet_index_tell_beginning(&index->facets, &index->client, (struct slice){turns, count});
    }
    if (index->facets.pass == PASS_SURVEY && clients->excludes)
        note_exclusion(index, clients);
    for (size_t i = 0; i < index->exclusion_count; i++) {
        bool is_within = client_set_covers(index->exclusions[i].clients, clients);
        if (is_within || !client_sets_overlap(index->exclusions[i].clients, clients))
            facet_index_tell(&index->facets, &index->exclusions[i].within, is_within ? YES : NO);
    }
}

static void tell_conditions(struct rival_index *index, const struct conditions *conditions)
{
    const struct route_config *route = conditions->route;

    for (size_t i = 0; i < conditions->method_count - conditions->implies_head; i++)
        facet_index_tell(&index->facets, &index->method, conditions->methods[i]);
    for (size_t i = 0; i < route->listener_count; i++)
        facet_index_tell(&index->facets, &index->listener, slice_from(route->listeners[i]->section.name));
    if (conditions->clients)
        tell_clients(index, conditions->clients);
    for (size_t i = 0; i < conditions->criterion_count; i++)
        tell_criterion(index, conditions, &conditions->criteria[i]);
}

static void tell_entry(struct rival_index *index, const struct entry *entry)
{
    tell_host(index, entry->host);
    tell_path(index, entry);
    if (entry->conditions)
        tell_conditions(index, entry->conditions);
}

static void tell_each(struct rival_index *index, enum facet_pass pass, struct entry_array array)
{
    index->facets.pass = pass;
    for (index->facets.number = 0; index->facets.number < array.count; index->facets.number++)
        tell_entry(index, array.entries[index->facets.number]);
}

struct rival_index *rival_index_create(struct arena *arena, struct rivalry rivalry, struct entry_array filed,
                                       struct entry_array seekers)
{
    struct rival_index *index = ARENA_NEW(arena, struct rival_index);

    *index = (struct rival_index){.facets.arena = arena, .rivalry = rivalry, .filed = filed};
    if (!filed.count)
        return index;
    qsort(filed.entries, filed.count, sizeof *filed.entries, rivalry.order);
    tell_each(index, PASS_SURVEY, seekers);
    if (filed.entries != seekers.entries)
        tell_each(index, PASS_SURVEY, filed);
    tell_each(index, PASS_FILE, filed);
    index->facets.pass = PASS_SEEK;
    return index;
}

static size_t count_located_below(const struct rival_index *index, const struct entry *entry, int limit)
{
    size_t low = 0, high = index->filed.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (index->rivalry.locate(index->filed.entries[middle], entry) < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct search {
    const struct rival_index *index;
    const struct entry *entry, *rival;
    bool has_several;
};

static bool try_rival(size_t number, void *context)
{
    struct search *search = context;
    const struct entry *other = search->index->filed.entries[number];

    if (search->index->rivalry.is_rival(other, (void *)search->entry)) {
        search->has_several = search->rival;
        search->rival = other;
    }
    return search->has_several;
}

const struct entry *rival_index_find(struct rival_index *index, const struct entry *entry, bool *has_several)
{
    struct search search = {.index = index, .entry = entry};
    size_t start = count_located_below(index, entry, 0), end = count_located_below(index, entry, 1);

    if (start < end) {
        tell_entry(index, entry);
        facet_index_walk(&index->facets, start, end, try_rival, &search);
    }
    *has_several = search.has_several;
    return search.rival;
}
