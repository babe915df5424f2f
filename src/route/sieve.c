#include "route/sieve.h"

struct grain {
    const struct grain *next;
    const struct entry *entry;
    size_t count; /* from here to the end */
};

/* The entries that are filed under one name. */
struct mesh {
    struct mesh *next;
    const struct criterion *criterion;
    struct table by_value;
    const struct grain *all;
};

static size_t count_of(const struct grain *list)
{
    return list ? list->count : 0;
}

static struct grain *prepend(struct arena *arena, const struct grain *list, const struct entry *entry)
{
    struct grain *grain = ARENA_NEW(arena, struct grain);

    *grain = (struct grain){list, entry, count_of(list) + 1};
    return grain;
}

static struct mesh *mesh_for(const struct sieve *sieve, const struct criterion *criterion)
{
    struct mesh *mesh = sieve->meshes;

    while (mesh && !criterions_share_name(mesh->criterion, criterion))
        mesh = mesh->next;
    return mesh;
}

/* The one whose value the fewest entries are filed under. */
static const struct criterion *rarest_criterion(const struct sieve *sieve,
                                                const struct conditions *conditions)
{
    const struct criterion *rarest = NULL;
    size_t fewest = SIZE_MAX;

    for (size_t i = 0; conditions && i < conditions->criterion_count; i++) {
        const struct criterion *criterion = &conditions->criteria[i];
        if (!criterion->value.data)
            continue;
        const struct mesh *mesh = mesh_for(sieve, criterion);
        size_t count = mesh ? count_of(table_get(&mesh->by_value, criterion->value)) : 0;
        rarest = count < fewest ? criterion : rarest;
        fewest = LESSER(count, fewest);
    }
    return rarest;
}

void sieve_add(struct sieve *sieve, struct arena *arena, const struct entry *entry)
{
    const struct criterion *criterion = rarest_criterion(sieve, entry->conditions);

    if (!criterion) {
        sieve->loose = prepend(arena, sieve->loose, entry);
        return;
    }
    struct mesh *mesh = mesh_for(sieve, criterion);
    if (!mesh) {
        mesh = ARENA_NEW(arena, struct mesh);
        *mesh = (struct mesh){.next = sieve->meshes, .criterion = criterion};
        sieve->meshes = mesh;
    }
    mesh->all = prepend(arena, mesh->all, entry);
    table_put(&mesh->by_value, arena, criterion->value,
              prepend(arena, table_get(&mesh->by_value, criterion->value), entry));
}

static const struct entry *visit_each(const struct grain *grain, sieve_visit *visit, void *context)
{
    while (grain && !visit(grain->entry, context))
        grain = grain->next;
    return grain ? grain->entry : NULL;
}

static const struct grain *open_to_request(const struct mesh *mesh, const struct request *request)
{
    struct buffer scratch = {0};
    struct slice value = criterion_read(mesh->criterion, request, &scratch);
    const struct grain *list = scratch.failed ? mesh->all
                               : value.data   ? table_get(&mesh->by_value, value)
                                              : NULL;

    buffer_clear(&scratch);
    return list;
}

void sieve_walk(const struct sieve *sieve, const struct request *request, sieve_visit *visit, void *context)
{
    const struct entry *last = visit_each(sieve->loose, visit, context);

    for (const struct mesh *mesh = sieve->meshes; mesh && !last; mesh = mesh->next)
        last = visit_each(open_to_request(mesh, request), visit, context);
}

static const struct grain *open_to_conditions(const struct mesh *mesh, const struct conditions *conditions)
{
    for (size_t i = 0; conditions && i < conditions->criterion_count; i++)
        if (conditions->criteria[i].value.data &&
            criterions_share_name(mesh->criterion, &conditions->criteria[i]))
            return table_get(&mesh->by_value, conditions->criteria[i].value);
    return mesh->all;
}

const struct entry *sieve_find(const struct sieve *sieve, const struct conditions *conditions,
                               sieve_visit *visit, void *context)
{
    const struct entry *last = visit_each(sieve->loose, visit, context);

    for (const struct mesh *mesh = sieve->meshes; mesh && !last; mesh = mesh->next)
        last = visit_each(open_to_conditions(mesh, conditions), visit, context);
    return last;
}
