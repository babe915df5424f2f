#include "process/restart_only.h"

#include "config/keys.h"

/* "KEY=VALUE" and a NUL for each. */
static struct buffer values;

static const char *value_of(const struct key *key, const struct global_config *global)
{
    const struct setting *setting = key_settings(key, &global->section);

    return setting ? setting->text : "";
}

void restart_only_init(const struct global_config *global)
{
    const struct section_type *type = global->section.type;
    struct handover_record record = {0};

    if (handover_next("settled", &record)) {
        buffer_append(&values, record.value);
        return;
    }
    for (const struct key *key = type->keys; key < type->keys + type->key_count; key++)
        if (key->flags & KEY_RESTART_ONLY)
            buffer_printf(&values, "%s=%s%c", key->name, value_of(key, global), '\0');
}

void restart_only_check(const struct global_config *global, struct report *report)
{
    for (struct slice rest = buffer_slice(&values); rest.length;) {
        struct slice value = slice_cut(&rest, '\0');
        const struct key *key = key_find(global->section.type, slice_cut(&value, '='));
        if (key && key->flags & KEY_RESTART_ONLY && !slice_equal(value, slice_from(value_of(key, global))))
            report_warning(report, config_origin(&global->section, (const char *)global + key->offset),
                           "\"%s\" stays as it was; changing it needs a restart", key->name);
    }
}

void restart_only_save(struct handover *handover)
{
    handover_add(handover, "settled", -1, buffer_slice(&values));
}
