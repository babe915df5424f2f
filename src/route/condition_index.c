#include "route/condition_index.h"

struct entry_list {
    const struct entry_list *next;
    const struct entry *entry;
    size_t count; /* from here to the end */
};

/* The entries that are filed under one name. */
struct name_index {
    struct name_index *next;
    const struct criterion *criterion;
    struct table by_value;
    const struct entry_list *all;
};

static size_t count_of(const struct entry_list *list)
{
    return list ? list->count : 0;
}

static struct entry_list *prepend(struct arena *arena, const struct entry_list *list,
                                  const struct entry *entry)
{
    struct entry_list *item = ARENA_NEW(arena, struct entry_list);

    *item = (struct entry_list){list, entry, count_of(list) + 1};
    return item;
}

static struct name_index *name_index_for(const struct condition_index *index,
                                         const struct criterion *criterion)
{
    struct name_index *name = index->names;

    while (name && !criteria_share_name(name->criterion, criterion))
        name = name->next;
    return name;
}

/* The one whose value the fewest entries are filed under. */
static const struct criterion *rarest_criterion(const struct condition_index *index,
                                                const struct conditions *conditions)
{
    const struct criterion *rarest = NULL;
    size_t fewest = SIZE_MAX;

    for (size_t i = 0; conditions && i < conditions->criterion_count; i++) {
        const struct criterion *criterion = &conditions->criteria[i];
        if (!criterion->value.data)
            continue;
        const struct name_index *name = name_index_for(index, criterion);
        size_t count = name ? count_of(table_get(&name->by_value, criterion->value)) : 0;
        rarest = count < fewest ? criterion : rarest;
        fewest = LESSER(count, fewest);
    }
    return rarest;
}

void condition_index_add(struct condition_index *index, struct arena *arena, const struct entry *entry)
{
    const struct criterion *criterion = rarest_criterion(index, entry->conditions);

    if (!criterion) {
        index->unindexed = prepend(arena, index->unindexed, entry);
        return;
    }
    struct name_index *name = name_index_for(index, criterion);
    if (!name) {
        name = ARENA_NEW(arena, struct name_index);
        *name = (struct name_index){.next = index->names, .criterion = criterion};
        index->names = name;
    }
    name->all = prepend(arena, name->all, entry);
    table_put(&name->by_value, arena, criterion->value,
              prepend(arena, table_get(&name->by_value, criterion->value), entry));
}

static const struct entry *visit_each(const struct entry_list *item, condition_index_visit *visit,
                                      void *context)
{
    while (item && !visit(item->entry, context))
        item = item->next;
    return item ? item->entry : NULL;
}

static const struct entry_list *candidates_for_request(const struct name_index *name,
                                                       const struct request *request)
{
    struct buffer scratch = {0};
    struct slice value = criterion_read(name->criterion, request, &scratch);
    const struct entry_list *list = scratch.failed ? name->all
                                    : value.data   ? table_get(&name->by_value, value)
                                                   : NULL;

    buffer_clear(&scratch);
    return list;
}

void condition_index_walk(const struct condition_index *index, const struct request *request,
                          condition_index_visit *visit, void *context)
{
    const struct entry *last = visit_each(index->unindexed, visit, context);

    for (const struct name_index *name = index->names; name && !last; name = name->next)
        last = visit_each(candidates_for_request(name, request), visit, context);
}

static const struct entry_list *candidates_for_conditions(const struct name_index *name,
                                                          const struct conditions *conditions)
{
    for (size_t i = 0; conditions && i < conditions->criterion_count; i++)
        if (conditions->criteria[i].value.data &&
            criteria_share_name(name->criterion, &conditions->criteria[i]))
            return table_get(&name->by_value, conditions->criteria[i].value);
    return name->all;
}

const struct entry *condition_index_find(const struct condition_index *index,
                                         const struct conditions *conditions, condition_index_visit *visit,
                                         void *context)
{
    const struct entry *last = visit_each(index->unindexed, visit, context);

    for (const struct name_index *name = index->names; name && !last; name = name->next)
        last = visit_each(candidates_for_conditions(name, conditions), visit, context);
    return last;
}
