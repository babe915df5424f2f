#include "route/readings.h"

#include "route/spelling.h"

void readings_add(struct readings *readings, struct arena *arena, const struct entry *entry)
{
    const struct pattern *pattern = entry->pattern;

    readings->caseless.caseless = true;
    tree_add(&readings->caseless, arena, tree_place(&readings->caseless, arena, entry), *entry);
    readings->final_slash_matters |= entry->rule->guarded && pattern->kind != PATTERN_PREFIX;
    readings->case_always_matters |= pattern->regex != NULL;
    for (size_t i = 0; i < entry->depth; i++) {
        const struct segment *segment = &pattern->segments[i];
        readings->case_always_matters |= segment->constraint != NULL;
        for (size_t j = 0; !segment->is_parameter && j < segment->text.length; j++)
            readings->case_always_matters |= segment->text.data[j] != ascii_lower(segment->text.data[j]);
    }
}

static struct tree_search search_as(const struct readings *readings, const struct tree_search *first,
                                    unsigned quirks, struct slice path)
{
    struct tree_search search = {.listener = first->listener,
                                 .request = first->request,
                                 .path = path,
                                 .incumbent = first->winner->route};

    tree_search(quirks & QUIRK_CASE ? &readings->caseless : readings->strict, &search);
    return search;
}

/* Empty for the root, which has no other form. */
static struct slice toggle_final_slash(struct buffer *spelt)
{
    struct slice path = buffer_slice(spelt);

    if (path.length && slice_end(path)[-1] != '/') {
        buffer_append_byte(spelt, '/');
        return buffer_slice(spelt);
    }
    while (path.length && slice_end(path)[-1] == '/')
        path.length--;
    return path;
}

/*
 * Only a guarded route that is more specific counts here. Otherwise an open exact path could not lie inside a
 * guarded prefix, nor a guarded one inside an open prefix.
 */
static struct conflict check_final_slash(const struct readings *readings, const struct tree_search *first,
                                         const struct entry *winner, unsigned quirks, struct buffer *spelt)
{
    struct slice path = toggle_final_slash(spelt);

    if (!path.length)
        return (struct conflict){0};

    struct tree_search other = search_as(readings, first, quirks, path);
    if (!other.error && other.winner && other.winner->rule->guarded &&
        other.winner->route != first->winner->route && (!winner || entry_compare(other.winner, winner) > 0))
        return (struct conflict){HTTP_ERROR_AMBIGUOUS_PATH, other.winner, quirks, true};
    return (struct conflict){.error = other.error};
}

static struct conflict check_reading(const struct readings *readings, const struct tree_search *first,
                                     unsigned quirks, struct buffer *spelt)
{
    spelling_rewrite(first->path, quirks, spelt);
    if (spelt->failed)
        return (struct conflict){.error = HTTP_ERROR_OVERLOADED};

    struct tree_search other = quirks ? search_as(readings, first, quirks, buffer_slice(spelt)) : *first;
    if (other.error)
        return (struct conflict){.error = other.error};
    if (other.winner && other.winner->route != first->winner->route &&
        (other.winner->rule->guarded || first->winner->rule->guarded))
        return (struct conflict){HTTP_ERROR_AMBIGUOUS_PATH, other.winner, quirks, false};
    if (!readings->final_slash_matters)
        return (struct conflict){0};
    return check_final_slash(readings, first, other.winner, quirks, spelt);
}

struct conflict readings_check(const struct readings *readings, const struct tree_search *first)
{
    unsigned all = spelling_quirks(first->path) | (readings->case_always_matters ? QUIRK_CASE : 0);
    unsigned quirks = 0;
    struct conflict conflict = {0};

    if (!all && !readings->final_slash_matters)
        return conflict;
    do {
        struct buffer spelt = {0};
        conflict = check_reading(readings, first, quirks, &spelt);
        if (spelt.failed)
            conflict = (struct conflict){.error = HTTP_ERROR_OVERLOADED};
        buffer_clear(&spelt);
        quirks = (quirks - all) & all; /* the next subset */
    } while (quirks && !conflict.error);
    return conflict;
}
