#include "tls/takeover.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#include "base/heap.h"
#include "tls/key_log.h"

/* Keys that cannot be set stay cleared, which takeover_finish sees. */
static void take_secret(void *context, const struct traffic_secret *secret)
{
    struct takeover **takeover = context;
    const struct suite *suite = suite_find(secret->suite);

    if (!suite || suite->secret_bytes != secret->length)
        return;
    if (secret->level == LEVEL_HANDSHAKE && !secret->of_client && !*takeover) {
        /* Not from the free lists, since an idle client is not charged to the budget. */
        *takeover = calloc(1, sizeof **takeover);
        heap_note_use(*takeover ? (int64_t)sizeof **takeover : 0);
    } else if (secret->level == LEVEL_APPLICATION && *takeover) {
        struct record_layer *records = &(*takeover)->records;
        record_keys_set(secret->of_client ? &records->in : &records->out, suite, secret->bytes);
    }
}

void takeover_note_key_log(struct takeover **takeover, const SSL *ssl, const char *line)
{
    key_log_read(ssl, line, take_secret, takeover);
}

/*
 * OpenSSL seals its ticket with the key that we go on with, so each of its records is counted. Setting the
 * key started that count afresh. The bytes come out even only if no record was missed, and none was padded.
 */
void takeover_note_sent(struct takeover *takeover, int type, struct slice bytes)
{
    const uint8_t *header = (const uint8_t *)bytes.data;

    if (type == SSL3_RT_HANDSHAKE) {
        takeover->unexplained_bytes -= (int32_t)bytes.length;
    } else if (type == SSL3_RT_HEADER && header[0] == SSL3_RT_APPLICATION_DATA) {
        takeover->unexplained_bytes += (header[3] << 8 | header[4]) - 1 - TAG_BYTES;
        takeover->records.out.sequence++;
    }
}

static bool limits_fragments(const SSL *ssl)
{
    uint8_t code = SSL_SESSION_get_max_fragment_length(SSL_get_session(ssl));

    return code >= TLSEXT_max_fragment_length_512 && code <= TLSEXT_max_fragment_length_4096;
}

static bool copy_names(struct takeover *takeover, const SSL *ssl)
{
    const char *server_name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    size_t server_name_bytes = server_name ? strlen(server_name) + 1 : 0;
    const unsigned char *protocol;
    unsigned protocol_length;

    SSL_get0_alpn_selected(ssl, &protocol, &protocol_length);
    takeover->names = malloc(GREATER(protocol_length + server_name_bytes, 1));
    if (!takeover->names)
        return false;
    if (protocol_length)
        memcpy(takeover->names, protocol, protocol_length);
    if (server_name)
        memcpy(takeover->names + protocol_length, server_name, server_name_bytes);
    takeover->protocol_length = (uint8_t)protocol_length;
    takeover->has_server_name = server_name;
    return true;
}

/* OpenSSL reads no further than the client's Finished, so the client's first record is still to come. */
bool takeover_finish(struct takeover *takeover, const SSL *ssl)
{
    if (!record_keys_are_set(&takeover->records.in) || !record_keys_are_set(&takeover->records.out) ||
        takeover->unexplained_bytes || SSL_has_pending(ssl) || limits_fragments(ssl) ||
        !copy_names(takeover, ssl))
        return false;
    takeover->certificate = SSL_get1_peer_certificate(ssl);
    return true;
}

struct slice takeover_protocol(const struct takeover *takeover)
{
    return (struct slice){takeover->names, takeover->protocol_length};
}

struct slice takeover_server_name(const struct takeover *takeover)
{
    return takeover->has_server_name ? slice_from(takeover->names + takeover->protocol_length) : NO_SLICE;
}

void takeover_destroy(struct takeover *takeover)
{
    if (!takeover)
        return;
    record_layer_clear(&takeover->records);
    X509_free(takeover->certificate);
    free(takeover->names);
    free(takeover);
    heap_note_use(-(int64_t)sizeof *takeover);
}
