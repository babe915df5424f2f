#include "process/restart_only.h"

#include "config/keys.h"
#include "process/handover.h"

/* "KEY=VALUE" and a NUL for each. */
static struct buffer values;
static bool restored;

static const char *value_of(const struct key *key, const struct global_config *global)
{
    const struct setting *setting = key_settings(key, &global->section);

    return setting ? setting->text : "";
}

void restart_only_init(const struct global_config *global)
{
    const struct section_type *type = global->section.type;

    if (restored)
        return;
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

static void save(struct handover *handover)
{
    handover_add(handover, -1, buffer_slice(&values));
}

static void restore(struct handover_record record, struct report *report)
{
    (void)report;
    buffer_append(&values, record.value);
    restored = true;
}

HANDOVER_KIND(restart_only_kind, .name = "settled", .rank = 5, .save = save, .restore = restore)
