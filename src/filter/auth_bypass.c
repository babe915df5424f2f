#include "filter/auth_bypass.h"

const struct cidr_set *auth_bypass_compile(const struct filter_source *source)
{
    const struct setting *ranges = source->route->auth_bypass;

    if (!ranges)
        return NULL;

    const char *key = arena_printf(source->arena, "auth_bypass %p", (const void *)ranges);
    struct cidr_set *set = shared_state_find(source->shared, key);
    if (!set) {
        set = ARENA_NEW(source->arena, struct cidr_set);
        SETTING_EACH(range, ranges)
            cidr_set_add(set, source->arena, range->text, range->origin, source->report);
        shared_state_add(source->shared, source->arena, key, set);
    }
    return set;
}
