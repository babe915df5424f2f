/*
 * OpenSSL never touches the socket: it reads what the connection received, and writes into `sealed`.
 *
 *     handshaking  Each piece received takes the handshake a step on. A client writes its hello as it is
 *                  attached. No data can be sealed yet. While a server waits for its certificate,
 *                  nothing is read.
 *     established  Records are opened into the input, and output is sealed into records. The input ends
 *                  cleanly at a close_notify, or at the socket's end if that falls between two records.
 *                  A server may renegotiate, a few times in a row; data to be sealed waits meanwhile.
 *     offloaded    In place of established, for most clients with TLS 1.3. The SSL is gone, and all that
 *                  follows the client's Finished is for record_layer.c.
 *     failed       From the first two. `failure` keeps the first reason, and no more data is sealed.
 */
#include "tls/transport.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include "base/heap.h"
#include "base/memory.h"
#include "loop/clock.h"
#include "net/transport.h"
#include "tls/advice.h"
#include "tls/offload.h"

enum {
    /* Reading makes OpenSSL write, as when it refuses to renegotiate, and no back-pressure holds that. */
    MOST_UNSENT_REPLY_BYTES = 16 * 1024,
    /* A server that renegotiates may ask for our whole chain. */
    MOST_UNSENT_REPLY_BYTES_TO_SERVER = 128 * 1024,
    /* Within one minute of the clock, and with no data sent in between. */
    MOST_RENEGOTIATIONS = 8,
    /* About what OpenSSL takes from malloc for a connection, and what it takes besides for the handshake. */
    CONNECTION_BYTES = 16 * 1024,
    HANDSHAKE_BYTES = 32 * 1024,
};

struct tls {
    struct transport transport;
    SSL *ssl;                /* NULL once it is offloaded */
    struct offload *offload; /* or NULL; from a handshake's first sealed record on */
    struct slice received;   /* during an open */
    const char *failure;
    uint32_t reply_bytes;  /* written by reads since the output was last empty */
    uint16_t heard_minute; /* when a server last sent something; it wraps */
    bool established;
};

static BIO_METHOD *bio_method;

static struct tls *tls_behind(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct tls, transport);
}

static int bio_read(BIO *bio, char *to, size_t room, size_t *count)
{
    struct tls *tls = BIO_get_data(bio);

    *count = LESSER(room, tls->received.length);
    if (!*count) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(to, tls->received.data, *count);
    tls->received = slice_skip(tls->received, *count);
    return 1;
}

static int bio_write(BIO *bio, const char *data, size_t length, size_t *count)
{
    struct tls *tls = BIO_get_data(bio);

    /* With the last read's flag still set, a failure would pass for a wait. */
    BIO_clear_retry_flags(bio);
    buffer_append(&tls->transport.sealed, (struct slice){data, length});
    *count = length;
    return !tls->transport.sealed.failed;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "connection");
    if (!bio_method)
        return;
    BIO_meth_set_read_ex(bio_method, bio_read);
    BIO_meth_set_write_ex(bio_method, bio_write);
    BIO_meth_set_ctrl(bio_method, bio_control);
}

/* OpenSSL's error queue belongs to the thread, and what is left in it is blamed on the next connection. */
static enum transport_state classify_result(struct tls *tls, int result)
{
    int error = SSL_get_error(tls->ssl, result);

    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_X509_LOOKUP)
        return TRANSPORT_OPEN;
    if (error != SSL_ERROR_ZERO_RETURN && !tls->failure) {
        const char *reason = ERR_reason_error_string(ERR_peek_error());
        tls->failure = reason ? reason : "an internal error";
    }
    ERR_clear_error();
    return error == SSL_ERROR_ZERO_RETURN ? TRANSPORT_ENDED : TRANSPORT_BROKEN;
}

static void free_ssl(struct tls *tls)
{
    if (!tls->ssl)
        return;
    /* Otherwise freeing it would void a session that is sound. */
    if (!tls->failure)
        SSL_set_shutdown(tls->ssl, SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
    SSL_free(tls->ssl);
    tls->ssl = NULL;
    heap_note_use(-CONNECTION_BYTES - (tls->established ? 0 : HANDSHAKE_BYTES));
}

static void destroy(struct transport *transport)
{
    struct tls *tls = tls_behind(transport);

    free_ssl(tls);
    offload_destroy(tls->offload);
    buffer_clear(&transport->sealed);
    memory_give(tls, sizeof *tls);
}

static enum transport_state open_offloaded(struct transport *transport, struct slice received,
                                           struct buffer *input)
{
    return record_layer_open(&tls_behind(transport)->offload->records, received, input, &transport->sealed);
}

static enum seal_result seal_offloaded(struct transport *transport, struct slice data)
{
    return record_layer_seal(&tls_behind(transport)->offload->records, data, &transport->sealed);
}

static void establish(struct tls *tls)
{
    static const struct transport_methods offloaded = {open_offloaded, seal_offloaded, destroy};

    tls->established = true;
    heap_note_use(-HANDSHAKE_BYTES);
    if (tls->offload && offload_finish(tls->offload, tls->ssl)) {
        free_ssl(tls);
        tls->transport.methods = &offloaded;
        return;
    }
    SSL_set_msg_callback(tls->ssl, NULL);
    offload_destroy(tls->offload);
    tls->offload = NULL;
}

static enum transport_state decrypt(struct tls *tls, struct buffer *input)
{
    if (!tls->established) {
        int result = SSL_do_handshake(tls->ssl);
        if (result != 1)
            return classify_result(tls, result);
        establish(tls);
        if (!tls->ssl)
            return tls->received.length ? open_offloaded(&tls->transport, tls->received, input)
                                        : TRANSPORT_OPEN;
    }
    while (tls->received.length || SSL_pending(tls->ssl)) {
        char *end = buffer_reserve(input, tls->received.length + (size_t)SSL_pending(tls->ssl));
        size_t count;
        if (!end)
            return TRANSPORT_BROKEN;
        if (!SSL_read_ex(tls->ssl, end, buffer_room(input), &count))
            return classify_result(tls, 0);
        buffer_commit(input, count);
    }
    return TRANSPORT_OPEN;
}

static bool renegotiates_too_often(struct tls *tls)
{
    uint16_t minute = (uint16_t)(clock_now_ms() / 60000);

    if (minute != tls->heard_minute)
        SSL_clear_num_renegotiations(tls->ssl);
    tls->heard_minute = minute;
    return SSL_num_renegotiations(tls->ssl) > MOST_RENEGOTIATIONS;
}

static enum transport_state decrypt_within_bounds(struct tls *tls, struct buffer *input)
{
    size_t unsent = buffer_length(&tls->transport.sealed);
    enum transport_state state = decrypt(tls, input);
    bool dialled = !SSL_is_server(tls->ssl);

    if (!unsent)
        tls->reply_bytes = 0;
    tls->reply_bytes += (uint32_t)(buffer_length(&tls->transport.sealed) - unsent);
    if (tls->reply_bytes > (dialled ? MOST_UNSENT_REPLY_BYTES_TO_SERVER : MOST_UNSENT_REPLY_BYTES))
        tls->failure = "a flood of handshake messages";
    else if (dialled && renegotiates_too_often(tls))
        tls->failure = "too many renegotiations";
    else
        return state;
    return TRANSPORT_BROKEN;
}

static enum transport_state open_records(struct transport *transport, struct slice received,
                                         struct buffer *input)
{
    struct tls *tls = tls_behind(transport);

    /* So many peers leave out close_notify that only a cut inside a record can be held against one. */
    if (!received.length)
        return SSL_has_pending(tls->ssl) || strcmp(SSL_rstate_string(tls->ssl), "RB") == 0 ? TRANSPORT_BROKEN
                                                                                           : TRANSPORT_ENDED;
    tls->received = received;

    enum transport_state state = tls->established ? decrypt_within_bounds(tls, input) : decrypt(tls, input);
    tls->received = NO_SLICE;
    return state;
}

static enum seal_result seal_records(struct transport *transport, struct slice data)
{
    struct tls *tls = tls_behind(transport);
    size_t count;

    if (tls->failure || !tls->established)
        return data.length ? SEAL_BROKEN : SEAL_DONE;
    if (!SSL_is_server(tls->ssl)) {
        /* OpenSSL seals nothing during a handshake. One that lacks no input is finished by this call. */
        int result = SSL_in_init(tls->ssl) ? SSL_do_handshake(tls->ssl) : 1;
        if (UNLIKELY(result != 1))
            return classify_result(tls, result) == TRANSPORT_OPEN ? SEAL_HELD : SEAL_BROKEN;
        SSL_clear_num_renegotiations(tls->ssl);
    }
    if (!data.length) {
        if (SSL_shutdown(tls->ssl) < 0)
            ERR_clear_error();
        return SEAL_DONE;
    }
    if (SSL_write_ex(tls->ssl, data.data, data.length, &count))
        return SEAL_DONE;
    classify_result(tls, 0);
    return SEAL_BROKEN;
}

bool tls_attach(struct connection *connection, struct ssl_st *ssl)
{
    static const struct transport_methods methods = {open_records, seal_records, destroy};
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_bio_method);

    BIO *bio = ssl && bio_method ? BIO_new(bio_method) : NULL;
    struct tls *tls = bio ? memory_take(sizeof *tls) : NULL;
    if (!tls) {
        BIO_free(bio);
        SSL_free(ssl);
        ERR_clear_error();
        return false;
    }
    *tls = (struct tls){.transport.methods = &methods, .ssl = ssl};
    heap_note_use(CONNECTION_BYTES + HANDSHAKE_BYTES);
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    if (!SSL_is_server(ssl))
        decrypt(tls, &connection->input);
    connection_add_transport(connection, &tls->transport);
    return true;
}

static struct tls *tls_around(const SSL *ssl)
{
    return BIO_get_data(SSL_get_rbio(ssl));
}

void tls_note_key_log(const SSL *ssl, const char *line)
{
    struct tls *tls = tls_around(ssl);

    if (!tls->established)
        offload_note_key_log(tls->offload, ssl, line);
}

void tls_note_sent(const SSL *ssl, int type, struct slice bytes)
{
    offload_note_sent(&tls_around(ssl)->offload, ssl, type, bytes);
}

void tls_resume(struct connection *connection)
{
    struct tls *tls = tls_behind(connection->transport);

    if (tls->established || !SSL_want_x509_lookup(tls->ssl))
        return;
    decrypt(tls, &connection->input);
    connection_send(connection);
}

enum handshake tls_handshake(struct connection *connection)
{
    const struct tls *tls = tls_behind(connection->transport);

    if (!tls->established && !SSL_want_x509_lookup(tls->ssl))
        connection_fill(connection);
    if (tls->established)
        return HANDSHAKE_DONE;
    return tls->failure || connection->ended || connection->write_error ? HANDSHAKE_FAILED : HANDSHAKE_WAIT;
}

struct ssl_st *tls_of(const struct connection *connection)
{
    return connection->transport ? tls_behind(connection->transport)->ssl : NULL;
}

const struct offload *tls_offload_of(const struct connection *connection)
{
    return connection->transport && !tls_of(connection) ? tls_behind(connection->transport)->offload : NULL;
}

static const char *certificate_fault(const SSL *ssl)
{
    long result = SSL_get_verify_result(ssl);

    return result == X509_V_ERR_APPLICATION_VERIFICATION
               ? "it showed another certificate when it renegotiated"
               : X509_verify_cert_error_string(result);
}

const char *tls_failure(const struct connection *connection)
{
    const struct tls *tls = connection->transport ? tls_behind(connection->transport) : NULL;

    if (!tls || !tls->failure)
        return NULL;

    bool unverified = tls_failed_to_verify(connection);
    const char *reason = unverified ? certificate_fault(tls->ssl) : tls->failure;
    if (SSL_is_server(tls->ssl))
        return reason;
    return unverified ? tls_advise_on_certificate(reason) : tls_advise(reason);
}

bool tls_failed_to_verify(const struct connection *connection)
{
    const SSL *ssl = tls_of(connection);

    return ssl && tls_behind(connection->transport)->failure && SSL_get_verify_mode(ssl) != SSL_VERIFY_NONE &&
           SSL_get_verify_result(ssl) != X509_V_OK;
}

struct slice tls_protocol(const struct connection *connection)
{
    const struct offload *offload = tls_offload_of(connection);
    const unsigned char *name = NULL;
    unsigned length = 0;

    if (offload)
        return offload_protocol(offload);
    if (connection->transport)
        SSL_get0_alpn_selected(tls_of(connection), &name, &length);
    return (struct slice){(const char *)name, length};
}
