#include "config/config.h"

#include "config/loader.h"

static void *only_section(struct loader *loader, enum section_kind kind, const char *path)
{
    struct draft *draft = loader->shelves[kind].first;
    return (draft ? draft : sections_add(loader, kind, "", (struct origin){path, 0}))->section;
}

/* Sets config->listeners and config->listener_count, or their like. */
#define COLLECT(loader, kind, config, noun)                                                       \
    do {                                                                                          \
        const struct shelf *shelf = &(loader)->shelves[kind];                                     \
        (config)->noun##s = ARENA_ARRAY((loader)->arena, struct noun##_config *, shelf->count);   \
        for (const struct draft *draft = shelf->first; draft; draft = draft->next)                \
            (config)->noun##s[(config)->noun##_count++] = (struct noun##_config *)draft->section; \
    } while (0)

static bool may_hide_socket(const struct loader *loader)
{
    const struct section_type *type = &section_types[SECTION_GLOBAL];
    const struct slot *slots = loader->shelves[SECTION_GLOBAL].first->slots;

    return loader->incomplete || loader->lost_names.count ||
           slots[key_find(type, SLICE("control_socket")) - type->keys].attempted;
}

static const struct config *finish(struct loader *loader, const char *path)
{
    struct config *config = ARENA_NEW(loader->arena, struct config);

    references_resolve_upstreams(loader);
    inheritance_apply_to_upstreams(loader);
    inheritance_apply_to_routes(loader);
    references_check(loader, path);

    config->path = path;
    config->global = only_section(loader, SECTION_GLOBAL, path);
    config->socket_unknown = !config->global->control_socket && may_hide_socket(loader);
    config->log = only_section(loader, SECTION_LOG, path);
    config->admin = only_section(loader, SECTION_ADMIN, path);
    config->route_defaults = only_section(loader, SECTION_ROUTE_DEFAULTS, path);
    COLLECT(loader, SECTION_LISTENER, config, listener);
    COLLECT(loader, SECTION_UPSTREAM, config, upstream);
    COLLECT(loader, SECTION_ROUTE, config, route);
    return config;
}

const struct config *config_load(struct arena *arena, const char *path, struct report *report)
{
    struct loader loader = {.arena = arena, .report = report};

    path = arena_copy(arena, slice_from(path));
    files_read_main(&loader, path);
    return finish(&loader, path);
}

static void add_from_option(struct loader *loader, enum section_kind kind, const char *option,
                            struct slice key, const char *const *values, size_t count)
{
    struct origin origin = {option, 0};
    struct draft *draft = sections_add(loader, kind, "default", origin);

    for (size_t i = 0; i < count; i++)
        sections_set(loader, draft, key_find(&section_types[kind], key), slice_from(values[i]), origin);
}

const struct config *config_from_addresses(struct arena *arena, const char *const *listen,
                                           size_t listen_count, const char *const *to, size_t to_count,
                                           struct report *report)
{
    struct loader loader = {.arena = arena, .report = report};

    add_from_option(&loader, SECTION_LISTENER, "--listen", SLICE("bind"), listen, listen_count);
    add_from_option(&loader, SECTION_UPSTREAM, "--to", SLICE("server"), to, to_count);
    add_from_option(&loader, SECTION_ROUTE, "--to", SLICE("upstream"), (const char *[]){"default"}, 1);
    return finish(&loader, NULL);
}

const struct section *config_section(const struct config *config, enum section_kind kind, size_t index)
{
    switch (kind) {
    case SECTION_GLOBAL: return index ? NULL : &config->global->section;
    case SECTION_LOG: return index ? NULL : &config->log->section;
    case SECTION_ADMIN: return index ? NULL : &config->admin->section;
    case SECTION_LISTENER: return index < config->listener_count ? &config->listeners[index]->section : NULL;
    case SECTION_UPSTREAM: return index < config->upstream_count ? &config->upstreams[index]->section : NULL;
    case SECTION_ROUTE: return index < config->route_count ? &config->routes[index]->section : NULL;
    case SECTION_POLICY:
    case SECTION_UPSTREAM_DEFAULTS:
    case SECTION_ROUTE_DEFAULTS:
    case SECTION_KINDS: break;
    }
    return NULL;
}

struct origin config_origin(const struct section *section, const void *member)
{
    size_t offset = (size_t)((const char *)member - (const char *)section);

    for (size_t row = 0; section->origins && row < section->type->key_count; row++)
        if (section->type->keys[row].offset == offset && section->origins[row].file)
            return section->origins[row];
    return section->origin;
}

const char *setting_folder(struct arena *arena, const struct setting *setting)
{
    return files_folder(arena, setting->origin.file);
}

size_t setting_count(const struct setting *first)
{
    size_t count = 0;

    SETTING_EACH(setting, first)
        count++;
    return count;
}
