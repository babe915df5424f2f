#include "config/config.h"

#include "config/paths.h"
#include "config/schema.h"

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
    return paths_folder_of(arena, setting->origin.file);
}

size_t setting_count(const struct setting *first)
{
    size_t count = 0;

    SETTING_EACH(setting, first)
        count++;
    return count;
}
