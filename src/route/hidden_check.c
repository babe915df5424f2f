#include "route/hidden_check.h"

#include "route/entry_index.h"
#include "route/path_cover.h"
#include "route/reasons.h"

/* Where the index cannot tell more entries apart than this, a warning is forgone to keep loading linear. */
enum { MOST_RIVALS = 128 };

struct search {
    const struct config *config;
    const struct entry *entry, *hider;
    unsigned rivals;
};

static bool try_rival(const struct entry *rival, void *context)
{
    struct search *search = context;
    const struct entry *entry = search->entry;

    if (rival->route != entry->route && entry_compare(rival, entry) > 0 &&
        host_covers(rival->host, entry->host) && path_covers(rival, entry) &&
        conditions_cover(rival->conditions, entry->conditions, search->config))
        search->hider = rival;
    return search->hider || ++search->rivals == MOST_RIVALS;
}

static const struct entry *find_hider(const struct entry_index *index, const struct config *config,
                                      const struct entry *entry)
{
    struct search search = {.config = config, .entry = entry};

    entry_index_find_covering(index, entry, try_rival, &search);
    return search.hider;
}

static void check_route(const struct entry_index *index, const struct config *config,
                        const struct entry *const *entries, size_t count, struct report *report)
{
    const struct entry *first = find_hider(index, config, entries[0]);
    bool alone = true;

    if (!first)
        return;
    for (size_t i = 1; i < count; i++) {
        const struct entry *hider = find_hider(index, config, entries[i]);
        if (!hider)
            return;
        alone &= hider->route == first->route;
    }

    const struct section *own = &entries[0]->route->section, *other = &first->route->section;
    report_warning(
        report, own->origin,
        "route \"%s\" is never chosen: it is hidden by route \"%s\" at %s:%u%s, and %s; narrow that "
        "route, give this one a higher priority, or remove it",
        own->name, other->name, other->origin.file, other->origin.line, alone ? "" : " with others",
        reasons_defeat(first, entries[0]));
}

void hidden_check(struct arena *arena, const struct config *config, const struct entry *const *entries,
                  size_t count, struct report *report)
{
    struct entry_index index = {0};

    /* The last to be added is tried first, and of regexes it is the early ones that hide. */
    for (size_t i = count; i-- > 0;)
        entry_index_add(&index, arena, entries[i]->host->name, entries[i]);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && entries[end]->route == entries[start]->route)
            end++;
        check_route(&index, config, entries + start, end - start, report);
    }
}
