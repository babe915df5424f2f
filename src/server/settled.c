#include "server/settled.h"

#include "config/keys.h"

/* "KEY=VALUE" and a NUL for each. */
static struct buffer values;

static const char *value_of(const struct key *key, const struct global_config *global)
{
    const struct setting *setting = key_settings(key, &global->section);

    return setting ? setting->text : "";
}

void settled_init(const struct global_config *global)
{
    const struct section_type *type = global->section.type;
    struct heritage_record record = {0};

    if (heritage_next("settled", &record)) {
        buffer_append(&values, record.value);
        return;
    }
    for (const struct key *key = type->keys; key < type->keys + type->key_count; key++)
        if (key->flags & KEY_SETTLED)
            buffer_printf(&values, "%s=%s%c", key->name, value_of(key, global), '\0');
}

void settled_check(const struct global_config *global, struct report *report)
{
    for (struct slice rest = buffer_slice(&values); rest.length;) {
        struct slice value = slice_cut(&rest, '\0');
        const struct key *key = key_find(global->section.type, slice_cut(&value, '='));
        if (key && key->flags & KEY_SETTLED && !slice_equal(value, slice_from(value_of(key, global))))
            report_warning(report, config_origin(&global->section, (const char *)global + key->offset),
                           "\"%s\" stays as it was; changing it needs a restart", key->name);
    }
}

void settled_bequeath(struct will *will)
{
    will_add(will, "settled", -1, buffer_slice(&values));
}
