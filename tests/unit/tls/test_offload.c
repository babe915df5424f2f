#include <openssl/ssl.h>

#include "config/fixture.h"
#include "tls/offload.h"

/* Nothing promises that the system's next OpenSSL calls back as this one does. */
enum lapse { NO_LAPSE, TELLS_OF_NOTHING, HIDES_A_RECORD, LOGS_LATE, LAPSE_COUNT };

static struct {
    enum lapse lapse;
    struct offload *offload;
    char server_secret[256]; /* its line of the key log */
    SSL *client, *server;
} handshake;

static void on_key_log(const SSL *ssl, const char *line)
{
    if (slice_starts_with(slice_from(line), SLICE("SERVER_TRAFFIC_SECRET_0"))) {
        OPENSSL_strlcpy(handshake.server_secret, line, sizeof handshake.server_secret);
        if (handshake.lapse == LOGS_LATE)
            return;
    }
    offload_note_key_log(handshake.offload, ssl, line);
}

static void on_message(int sent, int version, int type, const void *data, size_t length, SSL *ssl,
                       void *unused)
{
    bool hidden = handshake.lapse == HIDES_A_RECORD && type == SSL3_RT_HEADER && *handshake.server_secret;

    (void)version, (void)unused;
    if (sent && !hidden && handshake.lapse != TELLS_OF_NOTHING)
        offload_note_sent(&handshake.offload, ssl, type, slice_at(data, length));
}

static void end_handshake(void *unused)
{
    (void)unused;
    SSL_free(handshake.client);
    SSL_free(handshake.server);
    offload_destroy(handshake.offload);
    memset(&handshake, 0, sizeof handshake);
}

static void create_peers(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    X509 *leaf = X509_new();
    BIO *near, *far;

    arena_defer(fixture_arena(), end_handshake, &handshake);
    ck_assert(X509_gmtime_adj(X509_getm_notBefore(leaf), 0) && X509_gmtime_adj(X509_getm_notAfter(leaf), 0) &&
              X509_set_pubkey(leaf, key) && X509_sign(leaf, key, NULL));
    ck_assert(SSL_CTX_use_cert_and_key(context, leaf, key, NULL, true) &&
              BIO_new_bio_pair(&near, 0, &far, 0));
    handshake.server = SSL_new(context);
    SSL_set_bio(handshake.server, near, near);
    SSL_set_msg_callback(handshake.server, on_message);
    SSL_CTX_set_keylog_callback(context, on_key_log);
    SSL_CTX_free(context);
    context = SSL_CTX_new(TLS_method());
    handshake.client = SSL_new(context);
    SSL_set_bio(handshake.client, far, far);
    SSL_CTX_free(context);
    X509_free(leaf);
    EVP_PKEY_free(key);
}

/* Whether the SSL may go. */
static bool shake_hands(size_t ticket_count, bool retries)
{
    ck_assert(suites_init());
    create_peers();
    ck_assert(SSL_set_num_tickets(handshake.server, ticket_count) &&
              SSL_set1_groups_list(handshake.client, "X25519:P-256") &&
              SSL_set1_groups_list(handshake.server, retries ? "P-256" : "X25519"));
    for (int flights = retries ? 3 : 2; flights--;) {
        SSL_connect(handshake.client);
        ck_assert_int_eq(SSL_accept(handshake.server), flights ? -1 : 1);
    }
    if (handshake.lapse == LOGS_LATE)
        offload_note_key_log(handshake.offload, handshake.server, handshake.server_secret);
    return handshake.offload && offload_finish(handshake.offload, handshake.server);
}

TEST_EACH(the_first_record_follows_the_tickets_with_or_without_a_second_hello, i, 6)
{
    uint8_t record[1 + RECORD_OVERHEAD_BYTES];
    char heard;

    ck_assert(shake_hands((size_t)i / 2, i % 2));
    ck_assert_uint_eq(handshake.offload->records.out.sequence, (size_t)i / 2);
    ck_assert(record_seal(&handshake.offload->records.out, SSL3_RT_APPLICATION_DATA, SLICE("a"), record));
    ck_assert_int_eq(BIO_write(SSL_get_wbio(handshake.server), record, sizeof record), sizeof record);
    ck_assert_int_eq(SSL_read(handshake.client, &heard, 1), 1);
    ck_assert_int_eq(heard, 'a');
}

TEST_EACH(the_ssl_stays_where_a_ticket_may_have_gone_uncounted, lapse, LAPSE_COUNT)
{
    handshake.lapse = (enum lapse)lapse;
    ck_assert(shake_hands(1, false) == (lapse == NO_LAPSE));
}
