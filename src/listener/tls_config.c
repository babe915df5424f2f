#include "listener/tls_config.h"

#include "config/keys.h"

static struct tls_setting plain_setting(const struct setting *setting)
{
    return setting ? (struct tls_setting){setting->text, setting->origin} : (struct tls_setting){0};
}

static const struct tls_setting *plain_settings(struct arena *arena, const struct setting *first)
{
    struct tls_setting *all = ARENA_ARRAY(arena, struct tls_setting, setting_count(first) + 1), *next = all;

    SETTING_EACH(setting, first)
        *next++ = plain_setting(setting);
    return all;
}

/* A key that silently did nothing would leave a port open that looks guarded. */
static void refuse_keys(const struct section *section, struct slice prefix, const char *needed,
                        struct report *report)
{
    for (size_t row = 0; row < section->type->key_count; row++) {
        const struct key *key = &section->type->keys[row];
        struct origin origin = config_origin(section, (const char *)section + key->offset);
        bool written = origin.file != section->origin.file || origin.line != section->origin.line;
        if (written && slice_starts_with(slice_from(key->name), prefix))
            report_error(report, origin, "\"%s\" does nothing without %s; add that, or remove the line",
                         key->name, needed);
    }
}

struct terminator *tls_config_compile(struct arena *arena, const struct config *config,
                                      const struct listener_config *listener, struct report *report)
{
    if (!listener->tls_cert && !listener->acme) {
        refuse_keys(&listener->section, SLICE("tls_"), "tls_cert or acme", report);
        return NULL;
    }
    if (!listener->tls_cert)
        refuse_keys(&listener->section, SLICE("tls_key"), "tls_cert", report);
    if (!listener->tls_client_ca)
        refuse_keys(&listener->section, SLICE("tls_client_auth"), "tls_client_ca", report);

    struct terminator_settings settings = {
        .certificates = plain_settings(arena, listener->tls_cert),
        .keys = plain_settings(arena, listener->tls_key),
        .client_ca = plain_setting(listener->tls_client_ca),
        .ciphers = plain_setting(listener->tls_ciphers),
        .groups = plain_setting(listener->tls_groups),
        .ticket_lifetime_ms = config->global->tls_ticket_lifetime_ms,
        .own_records = config->global->tls_own_records,
        .strict_sni = listener->tls_strict_sni,
        .only_tls13 = listener->tls_min_version == MIN_VERSION_1_3,
        .client_optional = listener->tls_client_auth == CLIENT_AUTH_OPTIONAL,
        .http2 = listener->http2,
        .http3 = listener->http3,
        .any_protocol = listener->protocol == LISTENER_TCP,
    };
    return terminator_compile(arena, &settings, report);
}
