/*
 * QUIC carries TLS's messages bare, and OpenSSL reads only records. So each message is gathered whole, and
 * then wrapped as a client over TCP would have sent it. The other direction is in tls/quic_carrier.c.
 *
 *     initial    Hellos, of which there are two after a HelloRetryRequest. Their records are plain.
 *     put off    A hello waits for its certificate. The client has nothing to send.
 *     handshake  The client's certificate and Finished. Their records are sealed with its handshake secret.
 *     over       Done or failed, and all of this is freed. In QUIC a client has no later message to send.
 */
#include "quic/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/heap.h"
#include "base/memory.h"
#include "base/random.h"
#include "quic/protection.h"
#include "tls/record_layer.h"

enum {
    MESSAGE_HEADER_BYTES = 4,
    /* A hello comes from an address that may be forged. Its ticket may hold the client's certificate. */
    MOST_HELLO_BYTES = 32 * 1024,
    MOST_MESSAGE_BYTES = SSL_MAX_CERT_LIST_DEFAULT,
    RECORD_BYTES = 4096, /* of a message, in each */
    MOST_PARAMETER_BYTES = 512,
    SECRET_COUNT = 4,
    SSL_BYTES = 48 * 1024, /* about what OpenSSL takes from malloc */
};

struct quic_handshake {
    struct quic_carrier carrier;
    ngtcp2_conn *conn;
    SSL *ssl;              /* NULL until a hello is whole */
    struct buffer message; /* as much as has come of it */
    int error;             /* of ngtcp2: the first within a step, which OpenSSL may not notice */
    unsigned secret_count;
    struct record_keys record_keys; /* set from the handshake level on */
    uint8_t parameters[MOST_PARAMETER_BYTES];
};

static struct quic_handshake *handshake_behind(struct quic_carrier *carrier)
{
    return CONTAINER_OF(carrier, struct quic_handshake, carrier);
}

static bool note_result(struct quic_handshake *handshake, int error)
{
    if (!handshake->error)
        handshake->error = error;
    return !handshake->error;
}

static bool take_parameters(struct quic_carrier *carrier, struct slice parameters)
{
    struct quic_handshake *handshake = handshake_behind(carrier);

    return note_result(handshake, ngtcp2_conn_decode_and_set_remote_transport_params(
                                      handshake->conn, (const uint8_t *)parameters.data, parameters.length));
}

/*
 * When a client moves twice in quick succession, ngtcp2 1.11 counts an id that it has retired against the
 * limit, and ends the connection. So the client is told a lower limit than the one that holds.
 */
static struct slice give_parameters(struct quic_carrier *carrier)
{
    struct quic_handshake *handshake = handshake_behind(carrier);
    ngtcp2_transport_params told = *ngtcp2_conn_get_local_transport_params(handshake->conn);

    told.active_connection_id_limit =
        GREATER(told.active_connection_id_limit / 2, (uint64_t)NGTCP2_DEFAULT_ACTIVE_CONNECTION_ID_LIMIT);

    ngtcp2_ssize length =
        ngtcp2_transport_params_encode(handshake->parameters, sizeof handshake->parameters, &told);
    return note_result(handshake, length < 0 ? (int)length : 0)
               ? (struct slice){(const char *)handshake->parameters, (size_t)length}
               : NO_SLICE;
}

static void take_secret(struct quic_carrier *carrier, const struct traffic_secret *secret)
{
    struct quic_handshake *handshake = handshake_behind(carrier);
    const struct suite *suite = suite_find(secret->suite);

    if (!note_result(handshake, suite && suite->secret_bytes == secret->length ? 0 : NGTCP2_ERR_INTERNAL) ||
        !note_result(handshake, protection_install(handshake->conn, suite, secret)))
        return;
    handshake->secret_count++;
    if (secret->level == LEVEL_HANDSHAKE && secret->of_client &&
        !record_keys_set(&handshake->record_keys, suite, secret->bytes))
        note_result(handshake, NGTCP2_ERR_NOMEM);
}

static void send_message(struct quic_carrier *carrier, enum encryption_level level, struct slice message)
{
    static const ngtcp2_encryption_level levels[] = {[LEVEL_INITIAL] = NGTCP2_ENCRYPTION_LEVEL_INITIAL,
                                                     [LEVEL_HANDSHAKE] = NGTCP2_ENCRYPTION_LEVEL_HANDSHAKE,
                                                     [LEVEL_APPLICATION] = NGTCP2_ENCRYPTION_LEVEL_1RTT};
    struct quic_handshake *handshake = handshake_behind(carrier);

    if (!handshake->error)
        handshake->error = ngtcp2_conn_submit_crypto_data(handshake->conn, levels[level],
                                                          (const uint8_t *)message.data, message.length);
}

static bool begin(struct quic_tls *tls, ngtcp2_conn *conn)
{
    static const struct quic_carrier_methods methods = {take_parameters, give_parameters, take_secret,
                                                        send_message};

    tls->handshake = memory_take(sizeof *tls->handshake);
    if (tls->handshake)
        *tls->handshake = (struct quic_handshake){.carrier.methods = &methods, .conn = conn};
    return tls->handshake;
}

static void end(struct quic_tls *tls)
{
    struct quic_handshake *handshake = tls->handshake;

    if (!handshake)
        return;
    if (handshake->ssl)
        heap_note_use(-SSL_BYTES);
    SSL_free(handshake->ssl);
    buffer_clear(&handshake->message);
    record_keys_clear(&handshake->record_keys);
    memory_give(handshake, sizeof *handshake);
    tls->handshake = NULL;
}

/* ngtcp2 would pass over any other error in an Initial packet, but for those of transport parameters. */
static int fail(struct quic_tls *tls, ngtcp2_conn *conn, uint8_t alert, const char *reason)
{
    if (!tls->failure) {
        tls->failure = reason;
        ngtcp2_conn_set_tls_alert(conn, alert);
    }
    end(tls);
    ERR_clear_error();
    return NGTCP2_ERR_CRYPTO;
}

static int fail_for_memory(struct quic_tls *tls, ngtcp2_conn *conn)
{
    return fail(tls, conn, SSL_AD_INTERNAL_ERROR, "out of memory");
}

static bool blames_parameters(int error)
{
    return error == NGTCP2_ERR_REQUIRED_TRANSPORT_PARAM || error == NGTCP2_ERR_MALFORMED_TRANSPORT_PARAM ||
           error == NGTCP2_ERR_TRANSPORT_PARAM || error == NGTCP2_ERR_VERSION_NEGOTIATION_FAILURE;
}

static int fail_step(struct quic_tls *tls, ngtcp2_conn *conn)
{
    const struct quic_handshake *handshake = tls->handshake;
    int error = handshake->error;

    if (blames_parameters(error)) {
        fail(tls, conn, SSL_AD_ILLEGAL_PARAMETER, "bad transport parameters");
        return error;
    }

    long verdict = SSL_get_verify_result(handshake->ssl);
    const char *reason = verdict == X509_V_OK ? ERR_reason_error_string(ERR_peek_error())
                                              : X509_verify_cert_error_string(verdict);
    if (error || !reason || !handshake->carrier.alert)
        return fail(tls, conn, SSL_AD_INTERNAL_ERROR, !error && reason ? reason : "an internal error");
    return fail(tls, conn, handshake->carrier.alert, reason);
}

/* OpenSSL has written its ticket by now. */
static int complete(struct quic_tls *tls, ngtcp2_conn *conn)
{
    if (tls->handshake->secret_count != SECRET_COUNT)
        return fail_step(tls, conn);
    tls->certificate = SSL_get1_peer_certificate(tls->handshake->ssl);
    end(tls);
    ngtcp2_conn_tls_handshake_completed(conn);
    return 0;
}

static int step(struct quic_tls *tls, ngtcp2_conn *conn)
{
    int result = terminator_step_quic(*tls->terminator, tls->handshake->ssl, tls->client);

    if (tls->handshake->error)
        return fail_step(tls, conn);
    if (result == SSL_ERROR_WANT_READ || result == SSL_ERROR_WANT_X509_LOOKUP)
        return 0;
    return result == SSL_ERROR_NONE ? complete(tls, conn) : fail_step(tls, conn);
}

static bool is_sealing(const struct quic_handshake *handshake)
{
    return record_keys_are_set(&handshake->record_keys);
}

static bool write_record(struct quic_handshake *handshake, struct slice piece)
{
    uint8_t record[RECORD_BYTES + RECORD_OVERHEAD_BYTES] = {
        SSL3_RT_HANDSHAKE, TLS1_2_VERSION_MAJOR, TLS1_2_VERSION_MINOR, (uint8_t)(piece.length >> 8),
        (uint8_t)piece.length};
    size_t length = piece.length + (is_sealing(handshake) ? RECORD_OVERHEAD_BYTES : SSL3_RT_HEADER_LENGTH);

    if (!is_sealing(handshake))
        memcpy(record + SSL3_RT_HEADER_LENGTH, piece.data, piece.length);
    else if (!record_seal(&handshake->record_keys, SSL3_RT_HANDSHAKE, piece, record))
        return false;
    return BIO_write(SSL_get_rbio(handshake->ssl), record, (int)length) > 0;
}

static int fail_for_reload(struct quic_tls *tls, ngtcp2_conn *conn)
{
    return fail(tls, conn, SSL_AD_HANDSHAKE_FAILURE, "the listener no longer serves HTTP/3");
}

static int deliver_message(struct quic_tls *tls, ngtcp2_conn *conn)
{
    struct quic_handshake *handshake = tls->handshake;

    if (!terminator_serves_quic(*tls->terminator))
        return fail_for_reload(tls, conn);
    if (!handshake->ssl) {
        handshake->ssl = terminator_open_quic(*tls->terminator, &handshake->carrier);
        if (!handshake->ssl)
            return fail_for_memory(tls, conn);
        heap_note_use(SSL_BYTES);
    }
    while (buffer_length(&handshake->message)) {
        struct slice piece = slice_take(buffer_slice(&handshake->message), RECORD_BYTES);
        if (!write_record(handshake, piece))
            return fail_for_memory(tls, conn);
        buffer_consume(&handshake->message, piece.length);
    }
    return step(tls, conn);
}

/* With its header, or that of the header alone while this is incomplete. */
static size_t message_length(const struct buffer *message)
{
    const uint8_t *header = (const uint8_t *)buffer_slice(message).data;

    if (buffer_length(message) < MESSAGE_HEADER_BYTES)
        return MESSAGE_HEADER_BYTES;
    return MESSAGE_HEADER_BYTES + ((size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3]);
}

static bool expects(const struct quic_tls *tls, ngtcp2_encryption_level level)
{
    return tls->handshake && !quic_tls_is_put_off(tls) &&
           level == (is_sealing(tls->handshake) ? NGTCP2_ENCRYPTION_LEVEL_HANDSHAKE
                                                : NGTCP2_ENCRYPTION_LEVEL_INITIAL);
}

/* Takes no more than completes a header or a message, since a message may change what is expected. */
static int gather(struct quic_tls *tls, ngtcp2_conn *conn, struct slice *rest)
{
    struct buffer *message = &tls->handshake->message;
    struct slice piece = slice_take(*rest, message_length(message) - buffer_length(message));

    *rest = slice_skip(*rest, piece.length);
    buffer_append(message, piece);
    if (message->failed)
        return fail_for_memory(tls, conn);
    if (message_length(message) > (is_sealing(tls->handshake) ? MOST_MESSAGE_BYTES : MOST_HELLO_BYTES))
        return fail(tls, conn, SSL_AD_ILLEGAL_PARAMETER, "excessive message size");
    return buffer_length(message) == message_length(message) ? deliver_message(tls, conn) : 0;
}

/* ngtcp2 gives each level's bytes in order, and once. */
static int receive(ngtcp2_conn *conn, ngtcp2_encryption_level level, uint64_t offset, const uint8_t *data,
                   size_t length, void *unused)
{
    struct quic_tls *tls = ngtcp2_conn_get_tls_native_handle(conn);
    int error = 0;

    (void)unused;
    if (level == NGTCP2_ENCRYPTION_LEVEL_INITIAL && offset == 0 && !tls->handshake && !begin(tls, conn))
        return fail_for_memory(tls, conn);
    for (struct slice rest = {(const char *)data, length}; rest.length && !error;)
        error = expects(tls, level) ? gather(tls, conn, &rest)
                                    : fail(tls, conn, SSL_AD_UNEXPECTED_MESSAGE, "unexpected message");
    return error;
}

static void give_random(uint8_t *out, size_t length, const ngtcp2_rand_ctx *unused)
{
    (void)unused;
    random_fill(out, length);
}

static int give_path_challenge(ngtcp2_conn *conn, uint8_t *out, void *unused)
{
    (void)conn, (void)unused;
    random_fill(out, NGTCP2_PATH_CHALLENGE_DATALEN);
    return 0;
}

void quic_tls_set_callbacks(ngtcp2_callbacks *callbacks)
{
    protection_set_callbacks(callbacks);
    callbacks->recv_crypto_data = receive;
    callbacks->rand = give_random;
    callbacks->get_path_challenge_data = give_path_challenge;
}

void quic_tls_attach(struct quic_tls *tls, ngtcp2_conn *conn)
{
    ngtcp2_conn_set_tls_native_handle(conn, tls);
}

bool quic_tls_is_put_off(const struct quic_tls *tls)
{
    return tls->handshake && tls->handshake->ssl && SSL_want_x509_lookup(tls->handshake->ssl);
}

int quic_tls_resume(struct quic_tls *tls, ngtcp2_conn *conn)
{
    if (!quic_tls_is_put_off(tls))
        return 0;
    return terminator_serves_quic(*tls->terminator) ? step(tls, conn) : fail_for_reload(tls, conn);
}

const char *quic_tls_failure(const struct quic_tls *tls)
{
    return tls->failure;
}

void quic_tls_free(struct quic_tls *tls)
{
    end(tls);
    X509_free(tls->certificate);
    tls->certificate = NULL;
}
