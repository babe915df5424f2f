#include "listener/handshake.h"

#include "base/context.h"
#include "base/log.h"
#include "client/socket_client.h"
#include "config/keys.h"
#include "daemon/worker.h"
#include "listener/protocol_detect.h"

/* A step may take a millisecond, and established connections wait for all the steps of a turn. */
enum { STEPS_PER_TURN = 4 };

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

const struct terminator *handshake_compile(struct arena *arena, const struct config *config,
                                           const struct listener_config *listener, struct report *report)
{
    if (!listener->tls_cert) {
        refuse_keys(&listener->section, SLICE("tls_"), "tls_cert", report);
        return NULL;
    }
    if (!listener->tls_client_ca)
        refuse_keys(&listener->section, SLICE("tls_client_auth"), "tls_client_ca", report);

    struct terminator_settings settings = {
        .certificates = plain_settings(arena, listener->tls_cert),
        .keys = plain_settings(arena, listener->tls_key),
        .client_ca = plain_setting(listener->tls_client_ca),
        .ciphers = plain_setting(listener->tls_ciphers),
        .groups = plain_setting(listener->tls_groups),
        .ticket_lifetime_ms = config->global->tls_ticket_lifetime_ms,
        .strict_sni = listener->tls_strict_sni,
        .only_tls13 = listener->tls_min_version == MIN_VERSION_1_3,
        .client_optional = listener->tls_client_auth == CLIENT_AUTH_OPTIONAL,
        .http2 = listener->http2,
    };
    return terminator_compile(arena, &settings, report);
}

static void log_failure(const struct client *client, const char *why)
{
    log_folded(LEVEL_DEBUG, "listener %s: a TLS handshake failed: %s",
               worker_listener_of(client->listener)->http.config->section.name, why);
}

static void give_up(struct client *client, const char *why)
{
    log_failure(client, why ? why : "the client left");
    socket_client_close_drained(client);
}

static void refuse_plain_http(struct client *client)
{
    struct slice body =
        SLICE("400 Bad Request: This port speaks HTTPS, but the request was plain HTTP. Use https://.\n");
    struct connection *connection = client_connection(client);

    buffer_printf(&connection->output,
                  "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain; charset=utf-8\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n",
                  body.length);
    if (!slice_starts_with(buffer_slice(&connection->input), SLICE("HEAD ")))
        buffer_append(&connection->output, body);
    log_failure(client, "the client spoke plain HTTP");
    socket_client_close_lingering(client);
}

struct turn {
    uint64_t began_us;
    unsigned steps;
};

CONTEXT_SLOT(struct turn, own_turn)

static bool take_turn(void)
{
    struct turn *turn = own_turn();

    if (turn->began_us != clock_now_us())
        *turn = (struct turn){.began_us = clock_now_us()};
    return turn->steps++ < STEPS_PER_TURN;
}

static void step(struct client *client)
{
    /* Tasks that yield run in the order in which they did, and ahead of newcomers. */
    if (!take_turn()) {
        buffer_shrink(&client_connection(client)->input);
        task_yield(&client->task);
        return;
    }
    switch (terminator_step(worker_listener_of(client->listener)->terminator, client_connection(client))) {
    case HANDSHAKE_WAIT: return;
    case HANDSHAKE_FAILED: give_up(client, tls_failure(client_connection(client))); return;
    case HANDSHAKE_DONE:
        client->secure = true;
        client->task.run = protocol_detect_run;
        task_wake(&client->task);
        return;
    }
}

void handshake_run(struct task *task)
{
    struct client *client = client_of(task);
    struct connection *connection = client_connection(client);
    bool begun = connection->transport;

    if (worker_listener_of(client->listener)->superseded)
        give_up(client, "a reload changed whom the listener admits");
    else if (client->expired)
        give_up(client, "it took too long");
    else if (!begun && !buffer_length(&connection->input) && !connection_fill(connection)) {
        if (connection->ended)
            socket_client_close(client);
    } else if (!begun && ascii_is_letter(*buffer_slice(&connection->input).data))
        refuse_plain_http(client);
    else
        step(client);
}
