/*
 * The record layer beside the SSL that it stands in for. Both get the same bytes, and must agree on the
 * plaintext and on how the input ends. The OpenSSL client of the handshake must read all that the layer
 * seals.
 *
 * An input is a byte that chooses the suite, one for the size of reads, and steps: "ACTION COUNT BYTES...".
 */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "fuzz.h"
#include "tls/offload.h"

enum action {
    SEND_DATA,
    SEND_ALERT,
    SEND_HANDSHAKE,
    SEND_ANY_TYPE, /* which is the first byte */
    SEND_UNSEALED,
    SEND_UPDATE, /* a whole KeyUpdate, and then CHANGE_KEYS */
    CHANGE_KEYS,
    LENGTHEN, /* the next record's content, by as much as two bytes say */
    PAD,      /* the next record, likewise */
    DAMAGE,   /* the next record, at the place that two bytes say */
    REPEAT,   /* the next step */
    SERVER_SENDS,
    SERVER_CLOSES,
    ACTION_COUNT,
};

enum { MOST_INNER_BYTES = 17000, MOST_STEPS = 200, MOST_UPDATES = 32 };

struct trial {
    SSL *client, *twin;
    struct offload *offload;
    struct record_keys keys; /* the client's, for records that OpenSSL would never make */
    size_t read_bytes, filler_bytes, padding_bytes, damage_at;
    enum transport_state state;
    bool closed;
};

static const char *const suite_names[] = {"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384",
                                          "TLS_CHACHA20_POLY1305_SHA256"};
static SSL_CTX *client_context, *server_context;
static struct trial trial;

static void on_key_log(const SSL *ssl, const char *line)
{
    offload_note_key_log(trial.offload, ssl, line);
}

static void on_message(int sent, int version, int type, const void *data, size_t length, SSL *ssl,
                       void *unused)
{
    (void)version, (void)unused;
    if (sent && ssl == trial.twin)
        offload_note_sent(&trial.offload, ssl, type, slice_at(data, length));
}

void fuzz_prepare(void)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();

    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 0);
    client_context = SSL_CTX_new(TLS_client_method());
    server_context = SSL_CTX_new(TLS_server_method());
    ASSERT(suites_init() && X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()));
    ASSERT(SSL_CTX_use_cert_and_key(server_context, certificate, key, NULL, true));
    ASSERT(SSL_CTX_set1_groups_list(client_context, "X25519") &&
           SSL_CTX_set1_groups_list(server_context, "X25519"));
    SSL_CTX_set_keylog_callback(server_context, on_key_log);
    SSL_CTX_set_msg_callback(server_context, on_message);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static SSL *create_ssl(SSL_CTX *context, const char *suite)
{
    SSL *ssl = SSL_new(context);

    ASSERT(ssl && SSL_set_ciphersuites(ssl, suite));
    SSL_clear_mode(ssl, SSL_MODE_AUTO_RETRY);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    return ssl;
}

static void give(SSL *to, struct slice bytes)
{
    ASSERT(!bytes.length || BIO_write(SSL_get_rbio(to), bytes.data, (int)bytes.length) > 0);
}

static void pass(SSL *from, SSL *to)
{
    char *data;
    long length = BIO_get_mem_data(SSL_get_wbio(from), &data);

    give(to, slice_at(data, (size_t)length));
    ASSERT(BIO_reset(SSL_get_wbio(from)));
}

static void shake_hands(const char *suite)
{
    trial.client = create_ssl(client_context, suite);
    trial.twin = create_ssl(server_context, suite);
    for (int flight = 0; flight < 2; flight++) {
        SSL_connect(trial.client);
        pass(trial.client, trial.twin);
        SSL_accept(trial.twin);
        pass(trial.twin, trial.client);
    }
    ASSERT(SSL_is_init_finished(trial.twin) && offload_finish(trial.offload, trial.twin));
    SSL_set_msg_callback(trial.twin, NULL);

    const struct record_keys *in = &trial.offload->records.in;
    ASSERT(record_keys_set(&trial.keys, in->key.suite, in->secret));
}

/* Has OpenSSL open the bytes, which must hold just that plaintext. */
static enum transport_state expect(SSL *ssl, struct slice bytes, struct slice plain)
{
    static char piece[1 << 14];
    size_t count;
    int error;

    give(ssl, bytes);
    do {
        /* While OpenSSL owes a KeyUpdate, it is a record late in judging the next message. */
        if (SSL_get_key_update_type(ssl) != SSL_KEY_UPDATE_NONE)
            ASSERT(SSL_write(ssl, "a", 1) == 1);
        while (SSL_read_ex(ssl, piece, sizeof piece, &count)) {
            ASSERT(slice_starts_with(plain, slice_at(piece, count)));
            plain = slice_skip(plain, count);
        }
        error = SSL_get_error(ssl, 0);
    } while (error == SSL_ERROR_WANT_READ && BIO_pending(SSL_get_rbio(ssl)));
    ASSERT(!plain.length);
    if (error == SSL_ERROR_WANT_READ)
        return TRANSPORT_OPEN;

    /* After user_canceled, SSL_get_error overlooks a close_notify whose level is not warning. */
    bool closed = !ERR_peek_error() && SSL_get_shutdown(ssl) & SSL_RECEIVED_SHUTDOWN;
    ERR_clear_error();
    return closed ? TRANSPORT_ENDED : TRANSPORT_BROKEN;
}

/* OpenSSL takes any number of KeyUpdates, and lets other records in between one's header and its last byte.
 */
static bool is_stricter(const struct record_layer *layer)
{
    return layer->update_count > MOST_UPDATES ||
           slice_equal(slice_at(layer->message, layer->message_length), SLICE("\x18\0\0\1"));
}

static void deliver(struct slice bytes)
{
    struct record_layer *layer = &trial.offload->records;
    struct buffer input = {0}, sealed = {0};
    struct slice copy = fuzz_isolate(bytes);

    trial.state = record_layer_open(layer, copy, &input, &sealed);
    ASSERT(!ERR_peek_error());
    ASSERT((trial.state == TRANSPORT_BROKEN && is_stricter(layer)) ||
           expect(trial.twin, bytes, buffer_slice(&input)) == trial.state);
    /* All that reading may write is a fatal alert. */
    ASSERT(!buffer_length(&sealed) ||
           (trial.state == TRANSPORT_BROKEN && !trial.closed &&
            expect(trial.client, buffer_slice(&sealed), SLICE("")) == TRANSPORT_BROKEN &&
            SSL_get_shutdown(trial.client) & SSL_RECEIVED_SHUTDOWN));
    fuzz_release(copy);
    buffer_clear(&input);
    buffer_clear(&sealed);
}

/* What the client has sent, and the server has not read yet. */
static struct buffer wire;

static void read_wire(size_t least_bytes)
{
    while (trial.state == TRANSPORT_OPEN && buffer_length(&wire) >= least_bytes) {
        struct slice piece =
            slice_take(buffer_slice(&wire), GREATER(trial.read_bytes, buffer_length(&wire) / 64));
        deliver(piece);
        buffer_consume(&wire, piece.length);
    }
}

static void send_record(uint8_t type, struct slice content)
{
    static uint8_t inner[MOST_INNER_BYTES];
    size_t length = LESSER(content.length + trial.filler_bytes, sizeof inner - 1);
    size_t padded = LESSER(length + trial.padding_bytes, sizeof inner - 1);

    memset(inner, 'x', length);
    memcpy(inner, content.data, content.length);
    memset(inner + length, 0, padded - length + 1);
    inner[length] = type;

    uint8_t *out = (uint8_t *)buffer_reserve(&wire, padded + RECORD_OVERHEAD_BYTES);
    ASSERT(record_seal(&trial.keys, inner[padded], slice_at(inner, padded), out));
    if (trial.damage_at)
        out[(trial.damage_at - 1) % (padded + RECORD_OVERHEAD_BYTES)] ^= 1;
    buffer_commit(&wire, padded + RECORD_OVERHEAD_BYTES);
    trial.filler_bytes = trial.padding_bytes = trial.damage_at = 0;
}

static void change_keys(void)
{
    const struct suite *suite = trial.keys.key.suite;
    struct derivation derivation = derivation_begin(suite);
    uint8_t next[MOST_SECRET_BYTES];

    derivation_expand(&derivation, trial.keys.secret, HKDF_LABEL("traffic upd"), next, suite->secret_bytes);
    ASSERT(derivation_end(&derivation) && record_keys_set(&trial.keys, suite, next));
}

/* No data is the close. */
static void send_from_server(size_t length)
{
    static const char data[UINT16_MAX] = "from the server";
    struct buffer sealed = {0};
    bool refused = length && (trial.closed || trial.state == TRANSPORT_BROKEN);

    ASSERT(record_layer_seal(&trial.offload->records, slice_at(data, length), &sealed) ==
           (refused ? SEAL_BROKEN : SEAL_DONE));
    if (trial.closed || trial.state == TRANSPORT_BROKEN)
        ASSERT(!buffer_length(&sealed));
    else
        ASSERT(expect(trial.client, buffer_slice(&sealed), slice_at(data, length)) ==
               (length ? TRANSPORT_OPEN : TRANSPORT_ENDED));
    trial.closed |= !length;
    if (refused)
        trial.state = TRANSPORT_BROKEN;
    buffer_clear(&sealed);
}

static size_t number_in(struct slice bytes)
{
    const uint8_t *data = (const uint8_t *)bytes.data;

    return bytes.length < 2 ? bytes.length : (size_t)data[0] << 8 | data[1];
}

static void take_step(enum action action, struct slice bytes)
{
    switch (action) {
    case SEND_DATA: send_record(SSL3_RT_APPLICATION_DATA, bytes); return;
    case SEND_ALERT: send_record(SSL3_RT_ALERT, bytes); return;
    case SEND_HANDSHAKE: send_record(SSL3_RT_HANDSHAKE, bytes); return;
    case SEND_ANY_TYPE:
        send_record(bytes.length ? (uint8_t)*bytes.data : 0, slice_skip(bytes, !!bytes.length));
        return;
    case SEND_UNSEALED: buffer_append(&wire, bytes); return;
    case SEND_UPDATE:
        send_record(SSL3_RT_HANDSHAKE, bytes.length ? SLICE("\x18\0\0\1\1") : SLICE("\x18\0\0\1\0"));
        change_keys();
        return;
    case CHANGE_KEYS: change_keys(); return;
    case LENGTHEN: trial.filler_bytes = number_in(bytes); return;
    case PAD: trial.padding_bytes = number_in(bytes); return;
    case DAMAGE: trial.damage_at = 1 + number_in(bytes); return;
    case SERVER_SENDS: send_from_server(GREATER(number_in(bytes), 1)); return;
    case SERVER_CLOSES: send_from_server(0); return;
    case REPEAT:
    case ACTION_COUNT: return;
    }
}

static void take_steps(struct slice script)
{
    size_t rounds = 1, steps = 0;

    while (script.length >= 2) {
        enum action action = (uint8_t)script.data[0] % ACTION_COUNT;
        struct slice bytes = slice_take(slice_skip(script, 2), (uint8_t)script.data[1]);
        script = slice_skip(script, 2 + bytes.length);
        for (; rounds && steps < MOST_STEPS; rounds--, steps++) {
            take_step(action, bytes);
            read_wire(trial.read_bytes);
        }
        rounds = action == REPEAT ? number_in(bytes) : 1;
    }
    read_wire(1);
}

void fuzz_one(struct slice input)
{
    if (input.length < 2)
        return;

    size_t size = (uint8_t)input.data[1];
    trial = (struct trial){.read_bytes = 1 + size * size};
    shake_hands(suite_names[(uint8_t)input.data[0] % COUNT_OF(suite_names)]);
    take_steps(slice_skip(input, 2));
    if (trial.state == TRANSPORT_OPEN) {
        bool cut = SSL_has_pending(trial.twin) || strcmp(SSL_rstate_string(trial.twin), "RB") == 0;
        ASSERT(record_layer_open(&trial.offload->records, SLICE(""), NULL, NULL) ==
               (cut ? TRANSPORT_BROKEN : TRANSPORT_ENDED));
    }
    buffer_clear(&wire);
    record_keys_clear(&trial.keys);
    offload_destroy(trial.offload);
    SSL_free(trial.client);
    SSL_free(trial.twin);
}
