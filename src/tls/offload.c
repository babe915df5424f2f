#include "tls/offload.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#include "base/heap.h"
#include "tls/key_log.h"

/*
 * One block, since each that outlives a burst of handshakes keeps a page of their memory resident. It is not
 * from the free lists, as an idle client is not charged to the budget.
 */
static struct offload *create(const SSL *ssl)
{
    const char *server_name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    size_t server_name_bytes = server_name ? strlen(server_name) + 1 : 0;
    const unsigned char *protocol;
    unsigned protocol_length;

    SSL_get0_alpn_selected(ssl, &protocol, &protocol_length);

    struct offload *offload = calloc(1, sizeof *offload + protocol_length + server_name_bytes);
    if (!offload)
        return NULL;
    heap_note_use(sizeof *offload);
    if (protocol_length)
        memcpy(offload->names, protocol, protocol_length);
    if (server_name)
        memcpy(offload->names + protocol_length, server_name, server_name_bytes);
    offload->protocol_length = (uint8_t)protocol_length;
    offload->has_server_name = server_name;
    return offload;
}

/*
 * Keys that are not set stay cleared, which offload_finish sees. Ours is taken only straight after our
 * Finished. An OpenSSL that gave it later, or told of no messages, might have used nonces that we have not
 * counted.
 */
static void take_secret(void *context, const struct traffic_secret *secret)
{
    struct offload *offload = context;
    const struct suite *suite = suite_find(secret->suite);

    if (!suite || suite->secret_bytes != secret->length || secret->level != LEVEL_APPLICATION)
        return;
    if (secret->of_client)
        record_keys_set(&offload->records.in, suite, secret->bytes);
    else if (offload->last_message == SSL3_MT_FINISHED)
        record_keys_set(&offload->records.out, suite, secret->bytes);
}

void offload_note_key_log(struct offload *offload, const SSL *ssl, const char *line)
{
    if (offload)
        key_log_read(ssl, line, take_secret, offload);
}

/*
 * OpenSSL seals its ticket with the key that we go on with, so each of its records is counted. Setting the
 * key started that count afresh. The bytes come out even only if no record was missed, and none was padded.
 */
void offload_note_sent(struct offload **slot, const SSL *ssl, int type, struct slice bytes)
{
    const uint8_t *header = (const uint8_t *)bytes.data;
    bool sealed = type == SSL3_RT_HEADER && header[0] == SSL3_RT_APPLICATION_DATA;

    if (sealed && !*slot)
        *slot = create(ssl); /* The names are settled by now. */

    struct offload *offload = *slot;
    if (offload && type == SSL3_RT_HANDSHAKE) {
        offload->unexplained_bytes -= (int32_t)bytes.length;
        offload->last_message = header[0];
    } else if (offload && sealed) {
        offload->unexplained_bytes += (header[3] << 8 | header[4]) - 1 - TAG_BYTES;
        offload->records.out.sequence++;
    }
}

static bool limits_fragments(const SSL *ssl)
{
    uint8_t code = SSL_SESSION_get_max_fragment_length(SSL_get_session(ssl));

    return code >= TLSEXT_max_fragment_length_512 && code <= TLSEXT_max_fragment_length_4096;
}

/* OpenSSL reads no further than the client's Finished, so the client's first record is still to come. */
bool offload_finish(struct offload *offload, const SSL *ssl)
{
    if (!record_keys_are_set(&offload->records.in) || !record_keys_are_set(&offload->records.out) ||
        offload->unexplained_bytes || SSL_has_pending(ssl) || limits_fragments(ssl))
        return false;
    offload->certificate = SSL_get1_peer_certificate(ssl);
    return true;
}

struct slice offload_protocol(const struct offload *offload)
{
    return (struct slice){offload->names, offload->protocol_length};
}

struct slice offload_server_name(const struct offload *offload)
{
    return offload->has_server_name ? slice_from(offload->names + offload->protocol_length) : NO_SLICE;
}

void offload_destroy(struct offload *offload)
{
    if (!offload)
        return;
    record_layer_clear(&offload->records);
    X509_free(offload->certificate);
    free(offload);
    heap_note_use(-(int64_t)sizeof *offload);
}
