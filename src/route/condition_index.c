#include "route/condition_index.h"

#include "route/regex_index.h"

/* An entry is filed under each of its ranges, so a long list is better tried as a whole. */
enum { MOST_INDEXED_RANGES = 16 };

struct entry_item {
    const struct entry_item *next;
    const struct entry *entry;
};

/* The entries that are filed under one name. */
struct name_index {
    struct name_index *next;
    const struct criterion *criterion;
    struct table by_value;
    struct entry_list all; /* of those */
    struct table by_regex;
    struct entry_list all_by_regex;
};

/* The entries that are filed under one range of addresses. It forks as a client_set does. */
struct range_index {
    struct range_index *halves[2];
    struct entry_list entries;
};

struct visitor {
    condition_index_visit *visit;
    void *context;
    const struct request *request; /* if the walk is for one */
};

static size_t count_of(const struct entry_list *list)
{
    return list ? list->count : 0;
}

static void prepend(struct entry_list *list, struct arena *arena, const struct entry *entry)
{
    struct entry_item *item = ARENA_NEW(arena, struct entry_item);

    *item = (struct entry_item){list->first, entry};
    list->first = item;
    list->count++;
}

/* For a list that requests walk. */
static void file_in(struct condition_index *index, struct entry_list *list, struct arena *arena,
                    const struct entry *entry)
{
    prepend(list, arena, entry);
    if (list->count == REGEX_INDEX_LEAST_ITEMS) {
        list->next_crowded = index->crowded;
        index->crowded = list;
    }
}

static struct name_index *name_index_for(const struct condition_index *index,
                                         const struct criterion *criterion)
{
    return table_get(&index->by_name, criterion->subject);
}

static struct name_index *make_name_index(struct condition_index *index, struct arena *arena,
                                          const struct criterion *criterion)
{
    struct name_index *name = name_index_for(index, criterion);

    if (!name) {
        name = ARENA_NEW(arena, struct name_index);
        *name = (struct name_index){.next = index->names, .criterion = criterion};
        index->names = name;
        table_put(&index->by_name, arena, criterion->subject, name);
    }
    return name;
}

static struct range_index *make_range_index(struct condition_index *index, struct arena *arena,
                                            const struct cidr *range)
{
    struct range_index **place = &index->ranges;

    for (unsigned depth = 0;; depth++) {
        if (!*place)
            *place = ARENA_NEW(arena, struct range_index);
        if (depth == range_depth(range))
            return *place;
        place = &(*place)->halves[range_turn(range, depth)];
    }
}

static size_t count_under_range(const struct range_index *node, const struct cidr *range)
{
    for (unsigned depth = 0, end = range_depth(range); node && depth < end; depth++)
        node = node->halves[range_turn(range, depth)];
    return node ? node->entries.count : 0;
}

/* Equal texts give the same regex. */
static struct slice regex_key(const struct criterion *criterion)
{
    return (struct slice){(const char *)&criterion->regex, sizeof(const void *)};
}

/* The one whose value the fewest entries are filed under. Without one, `fewest` is SIZE_MAX. */
static const struct criterion *rarest_criterion(const struct condition_index *index,
                                                const struct conditions *conditions, size_t *fewest)
{
    const struct criterion *rarest = NULL;

    *fewest = SIZE_MAX;
    for (size_t i = 0; conditions && i < conditions->criterion_count; i++) {
        const struct criterion *criterion = &conditions->criteria[i];
        if (!criterion_demands_value(criterion))
            continue;
        const struct name_index *name = name_index_for(index, criterion);
        size_t count = name ? count_of(table_get(&name->by_value, criterion->value)) : 0;
        rarest = count < *fewest ? criterion : rarest;
        *fewest = LESSER(count, *fewest);
    }
    return rarest;
}

/* NULL unless it lists a few ranges. */
static const struct client_set *few_clients(const struct conditions *conditions)
{
    const struct client_set *clients = conditions ? conditions->clients : NULL;

    return clients && clients->range_count && clients->range_count <= MOST_INDEXED_RANGES ? clients : NULL;
}

static struct entry_list *make_list(struct table *table, struct arena *arena, struct slice key)
{
    struct entry_list *list = table_get(table, key);

    if (!list)
        table_put(table, arena, key, list = ARENA_NEW(arena, struct entry_list));
    return list;
}

void condition_index_add(struct condition_index *index, struct arena *arena, const struct entry *entry)
{
    size_t fewest;
    const struct criterion *by_value = rarest_criterion(index, entry->conditions, &fewest);
    const struct criterion *by_regex = conditions_first_regex(entry->conditions, NULL);
    const struct client_set *clients = few_clients(entry->conditions);

    if (clients && count_under_range(index->ranges, &clients->ranges[0].cidr) < fewest) {
        for (size_t i = 0; i < clients->range_count; i++)
            file_in(index, &make_range_index(index, arena, &clients->ranges[i].cidr)->entries, arena, entry);
    } else if (by_value) {
        struct name_index *name = make_name_index(index, arena, by_value);
        prepend(&name->all, arena, entry);
        file_in(index, make_list(&name->by_value, arena, by_value->value), arena, entry);
    } else if (by_regex) {
        struct name_index *name = make_name_index(index, arena, by_regex);
        file_in(index, &name->all_by_regex, arena, entry);
        prepend(make_list(&name->by_regex, arena, regex_key(by_regex)), arena, entry);
    } else {
        file_in(index, &index->unindexed, arena, entry);
    }
}

/* One that has the name under which the list demands the most different regexes. NULL if those are few. */
static const struct criterion *most_telling(const struct entry_list *list, struct arena *arena)
{
    struct table names = {0};
    const struct criterion *best = NULL;
    size_t most = REGEX_INDEX_LEAST_ITEMS - 1;

    for (const struct entry_item *item = list->first; item; item = item->next) {
        const struct conditions *conditions = item->entry->conditions;
        for (size_t i = 0; conditions && i < conditions->criterion_count; i++) {
            const struct criterion *criterion = &conditions->criteria[i];
            if (!criterion_demands_regex(criterion))
                continue;
            struct table *regexes = table_get(&names, criterion->subject);
            if (!regexes)
                table_put(&names, arena, criterion->subject, regexes = ARENA_NEW(arena, struct table));
            table_put(regexes, arena, regex_key(criterion), (void *)criterion);
            best = regexes->count > most ? criterion : best;
            most = GREATER(regexes->count, most);
        }
    }
    return best;
}

void condition_index_finish(struct condition_index *index, struct arena *arena)
{
    for (struct entry_list *list = index->crowded; list; list = list->next_crowded) {
        if (!(list->indexed = most_telling(list, arena)))
            continue;
        struct regex_item *items = ARENA_ARRAY(arena, struct regex_item, list->count), *next = items;
        for (const struct entry_item *item = list->first; item; item = item->next) {
            const struct criterion *own = conditions_first_regex(item->entry->conditions, list->indexed);
            *next++ = (struct regex_item){own ? own->regex : NULL, item->entry};
        }
        list->index = regex_index_create(arena, items, list->count);
    }
}

static bool visit_entry(const void *entry, void *context)
{
    const struct visitor *visitor = context;

    return visitor->visit(entry, visitor->context);
}

static const struct entry *visit_items(const struct entry_item *item, const struct visitor *visitor)
{
    while (item && !visitor->visit(item->entry, visitor->context))
        item = item->next;
    return item ? item->entry : NULL;
}

static NEVER_INLINE const struct entry *visit_by_regex(const struct entry_list *list,
                                                       const struct visitor *visitor)
{
    struct buffer scratch = {0};
    struct slice value = criterion_read(list->indexed, visitor->request, &scratch);
    const struct entry *last = scratch.failed
                                   ? visit_items(list->first, visitor)
                                   : regex_index_walk(list->index, value, visit_entry, (void *)visitor);

    buffer_clear(&scratch);
    return last;
}

static ALWAYS_INLINE const struct entry *visit_each(const struct entry_list *list,
                                                    const struct visitor *visitor)
{
    if (!list || !list->first)
        return NULL;
    return list->index && visitor->request ? visit_by_regex(list, visitor)
                                           : visit_items(list->first, visitor);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than an address has bits */
static const struct entry *visit_within(const struct range_index *node, const struct visitor *visitor)
{
    const struct entry *last = node ? visit_each(&node->entries, visitor) : NULL;

    for (size_t i = 0; node && i < COUNT_OF(node->halves) && !last; i++)
        last = visit_within(node->halves[i], visitor);
    return last;
}

/* Those that are filed under a wider range, and then those within this one. */
static const struct entry *visit_overlapping(const struct range_index *node, const struct cidr *range,
                                             const struct visitor *visitor)
{
    const struct entry *last = NULL;

    for (unsigned depth = 0, end = range_depth(range); node && depth < end && !last; depth++) {
        last = visit_each(&node->entries, visitor);
        node = node->halves[range_turn(range, depth)];
    }
    return last ? last : visit_within(node, visitor);
}

static const struct entry_list *candidates_for_request(const struct name_index *name,
                                                       const struct request *request)
{
    struct buffer scratch = {0};
    struct slice value = criterion_read(name->criterion, request, &scratch);
    const struct entry_list *list = scratch.failed ? &name->all
                                    : value.data   ? table_get(&name->by_value, value)
                                                   : NULL;

    buffer_clear(&scratch);
    return list;
}

const struct entry *condition_index_walk(const struct condition_index *index, const struct request *request,
                                         condition_index_visit *visit, void *context)
{
    const struct visitor *visitor = &(struct visitor){visit, context, request};
    const struct entry *last = visit_each(&index->unindexed, visitor);

    for (const struct name_index *name = index->names; name && !last; name = name->next) {
        last = visit_each(candidates_for_request(name, request), visitor);
        last = last ? last : visit_each(&name->all_by_regex, visitor);
    }
    if (index->ranges && !last)
        last = visit_overlapping(index->ranges, &(struct cidr){request->ip, RANGE_MOST_BITS}, visitor);
    return last;
}

static const struct entry_list *candidates_for_conditions(const struct name_index *name,
                                                          const struct conditions *conditions)
{
    for (size_t i = 0; conditions && i < conditions->criterion_count; i++)
        if (criterion_demands_value(&conditions->criteria[i]) &&
            criteria_share_name(name->criterion, &conditions->criteria[i]))
            return table_get(&name->by_value, conditions->criteria[i].value);
    return &name->all;
}

static const struct entry *find_by_client(const struct range_index *root, const struct conditions *conditions,
                                          const struct visitor *visitor)
{
    const struct client_set *clients = few_clients(conditions);
    const struct entry *last = clients ? NULL : visit_within(root, visitor);

    for (size_t i = 0; clients && i < clients->range_count && !last; i++)
        last = visit_overlapping(root, &clients->ranges[i].cidr, visitor);
    return last;
}

static const struct entry *find(const struct condition_index *index, const struct conditions *conditions,
                                bool same_regex, const struct visitor *visitor)
{
    const struct entry *last = visit_each(&index->unindexed, visitor);

    for (const struct name_index *name = index->names; name && !last; name = name->next) {
        const struct criterion *own = same_regex ? conditions_first_regex(conditions, name->criterion) : NULL;
        last = visit_each(candidates_for_conditions(name, conditions), visitor);
        if (!last)
            last =
                visit_each(own ? table_get(&name->by_regex, regex_key(own)) : &name->all_by_regex, visitor);
    }
    return last ? last : find_by_client(index->ranges, conditions, visitor);
}

const struct entry *condition_index_find(const struct condition_index *index,
                                         const struct conditions *conditions, condition_index_visit *visit,
                                         void *context)
{
    return find(index, conditions, false, &(struct visitor){visit, context, NULL});
}

const struct entry *condition_index_find_tie(const struct condition_index *index,
                                             const struct conditions *conditions,
                                             condition_index_visit *visit, void *context)
{
    return find(index, conditions, true, &(struct visitor){visit, context, NULL});
}
