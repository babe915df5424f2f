#include "config/inheritance.h"

#include "config/references.h"

/* Puts copies of a level's settings before those that a section has so far. */
static void prepend(struct arena *arena, const struct setting **chain, const struct setting *settings,
                    unsigned distance)
{
    const struct setting *nearer = *chain;

    SETTING_EACH(setting, settings) {
        struct setting *copy = ARENA_NEW(arena, struct setting);
        *copy = *setting;
        copy->distance = distance;
        *chain = copy;
        chain = &copy->next;
    }
    *chain = nearer;
}

/* Fills the rows that `draft` does not set from those that `level` does. Apply the nearest level first. */
static void inherit(struct arena *arena, struct draft *draft, const struct draft *level, unsigned distance)
{
    const struct section_type *type = draft->section->type;

    for (size_t row = 0; row < type->key_count; row++) {
        const struct key *key = &type->keys[row];
        struct origin *origin = &draft->section->origins[row];
        void *member = (char *)draft->section + key->offset;
        if (!level->section->origins[row].file || draft->rows[row].cleared)
            continue;
        if (key->flags & KEY_ADDS)
            prepend(arena, member, key_settings(key, level->section), distance);
        else if (!origin->file)
            memcpy(member, (const char *)level->section + key->offset, key->size);
        draft->rows[row].cleared = level->rows[row].cleared;
        if (!origin->file)
            *origin = level->section->origins[row];
    }
}

/* Returns the distance of the next level. */
static unsigned inherit_policies(struct loader *loader, struct draft *route)
{
    const struct setting *names = ((const struct route_config *)route->section)->use;
    size_t count = setting_count(names), left = count;
    const struct draft **policies = ARENA_ARRAY(loader->arena, const struct draft *, count);

    SETTING_EACH(name, names)
        policies[--left] = references_find_policy(loader, name);
    for (unsigned i = 0; i < count; i++)
        if (policies[i])
            inherit(loader->arena, route, policies[i], i + 1);
    return (unsigned)count + 1;
}

void inheritance_apply_to_routes(struct loader *loader)
{
    const struct draft *defaults = loader->drafts[SECTION_ROUTE_DEFAULTS].first;

    for (struct draft *route = loader->drafts[SECTION_ROUTE].first; route; route = route->next) {
        unsigned distance = inherit_policies(loader, route);
        if (defaults)
            inherit(loader->arena, route, defaults, distance);
    }
}

void inheritance_apply_to_upstreams(struct loader *loader)
{
    const struct draft *defaults = loader->drafts[SECTION_UPSTREAM_DEFAULTS].first;

    for (struct draft *upstream = loader->drafts[SECTION_UPSTREAM].first; defaults && upstream;
         upstream = upstream->next)
        inherit(loader->arena, upstream, defaults, 1);
}
