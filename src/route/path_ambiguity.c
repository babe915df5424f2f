#include "route/path_ambiguity.h"

#include "route/path_variants.h"

void path_ambiguity_add(struct path_ambiguity *ambiguity, struct arena *arena, const struct entry *entry)
{
    const struct pattern *pattern = entry->pattern;

    ambiguity->caseless.caseless = true;
    tree_add(&ambiguity->caseless, arena, *entry);
    ambiguity->final_slash_matters |= entry->rule->access && pattern->kind != PATTERN_PREFIX;
    ambiguity->case_always_matters |= pattern->regex != NULL;
    for (size_t i = 0; i < entry->depth; i++) {
        const struct segment *segment = &pattern->segments[i];
        ambiguity->case_always_matters |= segment->constraint != NULL;
        for (size_t j = 0; !segment->is_parameter && j < segment->text.length; j++)
            ambiguity->case_always_matters |= segment->text.data[j] != ascii_lower(segment->text.data[j]);
    }
}

static struct tree_search search_as(const struct path_ambiguity *ambiguity, const struct tree_search *first,
                                    unsigned quirks, struct slice path)
{
    struct tree_search search = {.listener = first->listener,
                                 .request = first->request,
                                 .path = path,
                                 .incumbent = first->winner->rule};

    tree_search(quirks & QUIRK_CASE ? &ambiguity->caseless : ambiguity->strict, &search);
    return search;
}

/* Nothing for the root, which has no other form. */
static void toggle_final_slash(struct slice path, struct buffer *out)
{
    bool gains = path.length && slice_end(path)[-1] != '/';

    while (path.length && slice_end(path)[-1] == '/')
        path.length--;
    buffer_append(out, path);
    if (gains)
        buffer_append_byte(out, '/');
}

/* Between two errors there is nothing to gain. */
static bool is_evaded(const struct rule *missed, const struct rule *taken)
{
    return missed->access && missed != taken && !(missed->access->refuses && missed->access == taken->access);
}

/*
 * Only a guarded route that is more specific counts here. Otherwise an open exact path could not lie inside a
 * guarded prefix, nor a guarded one inside an open prefix.
 */
static struct conflict check_final_slash(const struct path_ambiguity *ambiguity,
                                         const struct tree_search *first, const struct entry *winner,
                                         unsigned quirks, struct slice path)
{
    struct buffer toggled = {0};
    struct tree_search other = {0};

    if (!ambiguity->final_slash_matters)
        return (struct conflict){0};
    toggle_final_slash(path, &toggled);
    if (toggled.failed)
        other.error = HTTP_ERROR_OVERLOADED;
    else if (buffer_length(&toggled))
        other = search_as(ambiguity, first, quirks, buffer_slice(&toggled));
    buffer_clear(&toggled);
    if (!other.error && other.winner && is_evaded(other.winner->rule, first->winner->rule) &&
        (!winner || entry_compare(other.winner, winner) > 0))
        return (struct conflict){HTTP_ERROR_AMBIGUOUS_PATH, other.winner, quirks, true};
    return (struct conflict){.error = other.error};
}

static struct conflict check_variant(const struct path_ambiguity *ambiguity, const struct tree_search *first,
                                     unsigned quirks, struct buffer *variant)
{
    path_write_variant(first->path, quirks, variant);
    if (variant->failed)
        return (struct conflict){.error = HTTP_ERROR_OVERLOADED};

    struct tree_search other = quirks ? search_as(ambiguity, first, quirks, buffer_slice(variant)) : *first;
    if (other.error)
        return (struct conflict){.error = other.error};
    if (other.winner && other.winner->rule->access != first->winner->rule->access)
        return (struct conflict){HTTP_ERROR_AMBIGUOUS_PATH, other.winner, quirks, false};
    return check_final_slash(ambiguity, first, other.winner, quirks, buffer_slice(variant));
}

unsigned path_ambiguity_quirks(const struct path_ambiguity *ambiguity, struct slice path)
{
    return path_quirks(path) | (ambiguity->case_always_matters ? QUIRK_CASE : 0);
}

struct conflict path_ambiguity_check(const struct path_ambiguity *ambiguity, const struct tree_search *first)
{
    unsigned all = path_ambiguity_quirks(ambiguity, first->path);
    unsigned quirks = 0;
    struct conflict conflict = {0};

    if (!all && !ambiguity->final_slash_matters)
        return conflict;
    do {
        struct buffer variant = {0};
        conflict = check_variant(ambiguity, first, quirks, &variant);
        buffer_clear(&variant);
        quirks = next_subset(quirks, all);
    } while (quirks && !conflict.error);
    return conflict;
}

struct conflict path_ambiguity_check_same_route(const struct path_ambiguity *ambiguity,
                                                const struct tree_search *first, unsigned quirks,
                                                struct slice reading)
{
    struct tree_search other = search_as(ambiguity, first, quirks, reading);

    if (other.error)
        return (struct conflict){.error = other.error};
    if (!other.winner || other.winner->route != first->winner->route)
        return (struct conflict){HTTP_ERROR_AMBIGUOUS_PATH, other.winner, quirks, false};
    return check_final_slash(ambiguity, first, other.winner, quirks, reading);
}
