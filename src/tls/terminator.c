/*
 * While a step reads the client's hello, OpenSSL calls back for these decisions:
 *
 *     detect_challenge     With a source, tell an authority's tls-alpn-01 from a client.
 *     check_name           With strict SNI, refuse a name that no certificate covers, or no name.
 *     choose_certificates  Offer the source's, which may put the handshake off; or the name's; or else the
 *                          fallback: those of the first certificate's first name. OpenSSL picks the one whose
 *                          algorithm suits the client. An SSL starts with the first certificate, and loses it
 *                          unless that is the whole offer.
 *     choose_protocol      By ALPN: h2 if it is on, then http/1.1, then http/1.0. Over QUIC, h3.
 *
 * The handshake's own states are in transport.c. QUIC has a context of its own, which takes no challenge.
 */
#include "tls/terminator.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/context.h"
#include "tls/algorithms.h"
#include "tls/certificate_index.h"
#include "tls/quic_carrier.h"
#include "tls/suite.h"
#include "tls/ticket.h"

#define TLS12_CIPHERS                                                                          \
    "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:" \
    "ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305"
#define TLS13_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define CHALLENGE_PROTOCOL \
    "\x0a"                 \
    "acme-tls/1"
#define CLASSICAL_GROUPS "X25519:P-256:P-384"

enum { SECURITY_LEVEL = 2 }; /* 112 bits: no SHA-1 signatures, no RSA under 2048 bits */

struct terminator {
    SSL_CTX *context;
    SSL_CTX *quic_context; /* or NULL */
    struct certificate_index certificates;
    const struct certificate_source *source; /* or NULL */
    struct pem_file *files;
    unsigned char client_auth_digest[SHA256_DIGEST_LENGTH]; /* a digest of whom it admits */
    bool strict_sni, http2, any_protocol;
};

struct step {
    const struct terminator *terminator;
    void *client;
    bool over_quic;
};

/* Set only within a step. Without renegotiation, no callback comes after the handshake. */
CONTEXT_SLOT(struct step, current_step)

/* The application data of a handshake for a challenge. It stays, whatever a second hello says. */
static char challenge_mark;

static bool is_challenge(const SSL *ssl)
{
    return SSL_get_app_data(ssl) == &challenge_mark;
}

/* An authority has no client certificate. So it neither resumes a session nor gets one that others could. */
static int detect_challenge(SSL *ssl, int *alert, void *unused)
{
    const unsigned char *list;
    size_t length;

    (void)unused;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &list, &length) ||
        !slice_equal((struct slice){(const char *)list, length}, SLICE("\0\x0b" CHALLENGE_PROTOCOL)))
        return SSL_CLIENT_HELLO_SUCCESS;
    *alert = SSL_AD_INTERNAL_ERROR;
    if (!SSL_set_app_data(ssl, &challenge_mark) || !SSL_set_num_tickets(ssl, 0) ||
        !SSL_set_session_id_context(ssl, (const unsigned char *)CHALLENGE_PROTOCOL,
                                    strlen(CHALLENGE_PROTOCOL)))
        return SSL_CLIENT_HELLO_ERROR;
    SSL_set_options(ssl, SSL_OP_NO_TICKET);
    SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
    return SSL_CLIENT_HELLO_SUCCESS;
}

static bool takes_name(const struct terminator *terminator, const char *name)
{
    const struct certificate_source *source = terminator->source;

    if (!terminator->strict_sni && (terminator->certificates.fallback || !name))
        return true;
    return terminator_covers(terminator, name) || (source && name && source->knows(source, name));
}

static int check_name(SSL *ssl, int *alert, void *unused)
{
    const struct terminator *terminator = current_step()->terminator;

    (void)unused;
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    if (terminator &&
        (takes_name(terminator, SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name)) || is_challenge(ssl)))
        return SSL_TLSEXT_ERR_OK;
    ERR_raise(ERR_LIB_SSL, SSL_R_TLSV1_UNRECOGNIZED_NAME);
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool offer_from_files(const struct terminator *terminator, SSL *ssl, const char *name)
{
    const struct candidate *candidate = certificate_index_find(&terminator->certificates, name);

    if (!candidate && !terminator->strict_sni)
        candidate = terminator->certificates.fallback;
    if (!candidate)
        ERR_raise(ERR_LIB_SSL, SSL_R_NO_CERTIFICATE_ASSIGNED);
    else if (!candidate->next && credential_is_offered(candidate->credential, ssl))
        return true;
    SSL_certs_clear(ssl);
    for (const struct candidate *each = candidate; each; each = each->next)
        if (!credential_offer(each->credential, ssl))
            return false;
    return candidate;
}

static int choose_certificates(SSL *ssl, void *unused)
{
    const struct terminator *terminator = current_step()->terminator;
    const struct certificate_source *source = terminator->source;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);

    (void)unused;
    /* Next to a certificate of another algorithm, OpenSSL might choose the preset one. */
    if (source)
        SSL_certs_clear(ssl);
    if (is_challenge(ssl))
        return source && name && source->offer_proof(ssl, name);
    switch (source ? source->offer(source, ssl, name, current_step()->client) : OFFER_NONE) {
    case OFFER_MADE: return 1;
    case OFFER_LATER: return -1;
    case OFFER_NONE: break;
    }
    return offer_from_files(terminator, ssl, name);
}

static struct slice protocols_spoken(const struct step *step)
{
    if (step->over_quic)
        return SLICE("\x02h3");
    return step->terminator->http2 ? SLICE("\x02h2\x08http/1.1\x08http/1.0")
                                   : SLICE("\x08http/1.1\x08http/1.0");
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, void *unused)
{
    struct slice spoken = is_challenge(ssl) ? SLICE(CHALLENGE_PROTOCOL) : protocols_spoken(current_step());

    (void)unused;
    if (current_step()->terminator->any_protocol && !current_step()->over_quic && !is_challenge(ssl))
        return SSL_TLSEXT_ERR_NOACK;
    return SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)spoken.data,
                                 (unsigned)spoken.length, offered, offered_length) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static void free_context(void *context)
{
    SSL_CTX_free(context);
}

/* A new context starts from the system's openssl.cnf, so whatever matters is set here. */
static SSL_CTX *create_context(struct arena *arena, const struct terminator_settings *settings)
{
    SSL_CTX *context = arena_defer(arena, free_context, SSL_CTX_new(TLS_server_method()));

    SSL_CTX_clear_options(context, SSL_OP_NO_SSL_MASK | SSL_OP_ALLOW_UNSAFE_LEGACY_RENEGOTIATION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_dh_auto(context, true); /* or DHE ciphers would be passed over */
    SSL_CTX_set_verify(context, SSL_VERIFY_NONE, NULL);
    SSL_CTX_set_tlsext_servername_callback(context, check_name);
    SSL_CTX_set_cert_cb(context, choose_certificates, NULL);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    if (!SSL_CTX_set_min_proto_version(context, settings->only_tls13 ? TLS1_3_VERSION : TLS1_2_VERSION) ||
        !SSL_CTX_set_max_proto_version(context, 0) || !tickets_enable(context, settings->ticket_lifetime_ms))
        arena_give_up(arena);
    return context;
}

static void set_algorithms(struct arena *arena, SSL_CTX *context, const struct terminator_settings *settings,
                           struct report *report)
{
    struct cipher_rules rules = {TLS12_CIPHERS, TLS13_CIPHERS, .only_warns = true};
    /* With no slash between them, any group whose key share came is preferred to asking for another hello. */
    struct default_groups groups = {"X25519MLKEM768:" CLASSICAL_GROUPS, CLASSICAL_GROUPS};

    algorithms_set_ciphers(arena, context, settings->ciphers, rules, report);
    algorithms_set_groups(arena, context, settings->groups, groups, report);
}

/* A challenge keeps its SSL, which bears its mark. */
static void on_key_log(const SSL *ssl, const char *line)
{
    if (!is_challenge(ssl))
        tls_note_key_log(ssl, line);
}

static void on_message(int sent, int version, int type, const void *data, size_t length, SSL *ssl,
                       void *unused)
{
    (void)version, (void)unused;
    if (sent)
        tls_note_sent(ssl, type, slice_at(data, length));
}

static void prepare_offload(struct arena *arena, SSL_CTX *context)
{
    if (!suites_init())
        arena_give_up(arena);
    SSL_CTX_set_keylog_callback(context, on_key_log);
    SSL_CTX_set_msg_callback(context, on_message);
}

/* Folds more bytes into the digest. */
static void add_to_digest(struct arena *arena, struct terminator *terminator, struct slice bytes)
{
    unsigned char both[2][SHA256_DIGEST_LENGTH];

    memcpy(both[0], terminator->client_auth_digest, sizeof both[0]);
    if (!SHA256((const unsigned char *)bytes.data, bytes.length, both[1]) ||
        !SHA256((const unsigned char *)both, sizeof both, terminator->client_auth_digest))
        arena_give_up(arena);
}

static bool trust(SSL_CTX *context, struct slice der)
{
    const unsigned char *data = (const unsigned char *)der.data;
    X509 *authority = d2i_X509(NULL, &data, (long)der.length);
    bool trusted = authority && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority) &&
                   SSL_CTX_add_client_CA(context, authority);

    X509_free(authority);
    return trusted;
}

static void trust_file(struct arena *arena, struct terminator *terminator, const struct pem_file *file,
                       struct report *report)
{
    bool sound = pem_count(file, PEM_CERTIFICATE);

    for (const struct pem_block *block = file->blocks; block && sound; block = block->next) {
        if (block->kind != PEM_CERTIFICATE)
            continue;
        sound = trust(terminator->context, block->der);
        add_to_digest(arena, terminator, block->der);
    }
    if (!sound && !file->faulty)
        report_error(report, file->origin, "\"%s\" holds no sound certificate; name the authority's PEM file",
                     file->path);
}

/* In TLS 1.2, OpenSSL holds a client's certificate to the groups of the key exchange. That group has been
 * chosen by now, so the list is free to name the certificate's curve. The security level still applies. */
static int allow_curve(int verified, X509_STORE_CTX *store)
{
    SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    char curve[64];

    if (!verified || X509_STORE_CTX_get_error_depth(store) > 0 || SSL_version(ssl) != TLS1_2_VERSION)
        return verified;

    const EVP_PKEY *key = X509_get0_pubkey(X509_STORE_CTX_get0_cert(store));
    ERR_set_mark();
    if (key && EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL))
        SSL_set1_groups_list(ssl, curve);
    ERR_pop_to_mark();
    return verified;
}

static void ask_for_client_certificates(struct arena *arena, struct terminator *terminator, bool optional)
{
    add_to_digest(arena, terminator, optional ? SLICE("optional") : SLICE("require"));
    SSL_CTX_set_verify(terminator->context,
                       SSL_VERIFY_PEER | (optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT), allow_curve);
    /* Whoever names an intermediate means to trust it, and not all that its root has signed. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(terminator->context), X509_V_FLAG_PARTIAL_CHAIN);
}

static struct pem_file **read_all(struct arena *arena, const struct tls_setting *pattern,
                                  struct pem_file **end, struct report *report)
{
    for (; pattern->text; pattern++)
        end = pem_read(arena, *pattern, end, report);
    return end;
}

/* A session records this digest, and resumes only where it is the same. */
static void bind_sessions(SSL_CTX *context, const struct terminator *terminator)
{
    SSL_CTX_set_session_id_context(context, terminator->client_auth_digest,
                                   sizeof terminator->client_auth_digest);
}

static void copy_client_auth(struct arena *arena, SSL_CTX *to, SSL_CTX *from)
{
    STACK_OF(X509_NAME) *authorities = SSL_dup_CA_list(SSL_CTX_get_client_CA_list(from));

    SSL_CTX_set_client_CA_list(to, authorities);
    SSL_CTX_set1_cert_store(to, SSL_CTX_get_cert_store(from));
    SSL_CTX_set_verify(to, SSL_CTX_get_verify_mode(from), NULL);
    if (!authorities || !SSL_CTX_set1_param(to, SSL_CTX_get0_param(from)))
        arena_give_up(arena);
}

static SSL_CTX *create_quic_context(struct arena *arena, const struct terminator *terminator,
                                    const struct terminator_settings *settings, struct report *report)
{
    SSL_CTX *context = create_context(arena, settings);

    set_algorithms(arena, context, settings, report);
    quic_carrier_prepare(arena, context, settings->ciphers, report);
    if (settings->client_ca.text)
        copy_client_auth(arena, context, terminator->context);
    bind_sessions(context, terminator);
    return context;
}

struct terminator *terminator_compile(struct arena *arena, const struct terminator_settings *settings,
                                      struct report *report)
{
    struct terminator *terminator = ARENA_NEW(arena, struct terminator);
    struct pem_file *keys = NULL;
    struct pem_file **after_certificates =
        read_all(arena, settings->certificates, &terminator->files, report);
    struct pem_file **after_keys = read_all(arena, settings->keys, &keys, report);

    terminator->context = create_context(arena, settings);
    terminator->strict_sni = settings->strict_sni;
    terminator->http2 = settings->http2;
    terminator->any_protocol = settings->any_protocol;
    set_algorithms(arena, terminator->context, settings, report);
    certificate_index_load(&terminator->certificates, arena, terminator->files, keys, report);
    if (terminator->certificates.fallback)
        credential_preset(terminator->certificates.fallback->credential, terminator->context);
    if (settings->client_ca.text) {
        pem_read(arena, settings->client_ca, after_keys, report);
        for (const struct pem_file *file = *after_keys; file; file = file->next)
            trust_file(arena, terminator, file, report);
        ask_for_client_certificates(arena, terminator, settings->client_optional);
    }
    *after_certificates = keys;
    bind_sessions(terminator->context, terminator);
    if (settings->own_records)
        prepare_offload(arena, terminator->context);
    if (settings->http3)
        terminator->quic_context = create_quic_context(arena, terminator, settings, report);
    ERR_clear_error();
    return terminator;
}

void terminator_set_source(struct terminator *terminator, const struct certificate_source *source)
{
    terminator->source = source;
    SSL_CTX_set_client_hello_cb(terminator->context, detect_challenge, NULL);
}

bool terminator_covers(const struct terminator *terminator, const char *name)
{
    return certificate_index_find(&terminator->certificates, name);
}

void terminator_each_name(const struct terminator *terminator,
                          void (*visit)(void *context, const char *name, const char *path, int64_t expires_s),
                          void *context)
{
    for (const struct served_leaf *leaf = terminator ? terminator->certificates.leaves : NULL; leaf;
         leaf = leaf->next)
        for (size_t i = 0; i < leaf->certificate->name_count; i++)
            visit(context, leaf->certificate->names[i].data, leaf->path, leaf->certificate->expires_s);
}

const struct pem_file *terminator_files(const struct terminator *terminator)
{
    return terminator ? terminator->files : NULL;
}

bool terminator_same_client_auth(const struct terminator *a, const struct terminator *b)
{
    return a && b ? memcmp(a->client_auth_digest, b->client_auth_digest, sizeof a->client_auth_digest) == 0
                  : a == b;
}

static bool attach(const struct terminator *terminator, struct connection *connection)
{
    SSL *ssl = SSL_new(terminator->context);

    if (ssl)
        SSL_set_accept_state(ssl);
    return tls_attach(connection, ssl);
}

enum handshake terminator_step(const struct terminator *terminator, struct connection *connection,
                               void *client)
{
    *current_step() = (struct step){terminator, client, .over_quic = false};
    if (connection->transport)
        tls_resume(connection);

    enum handshake result = connection->transport || attach(terminator, connection)
                                ? tls_handshake(connection)
                                : HANDSHAKE_FAILED;
    *current_step() = (struct step){0};
    return result;
}

bool terminator_serves_quic(const struct terminator *terminator)
{
    return terminator && terminator->quic_context;
}

SSL *terminator_open_quic(const struct terminator *terminator, struct quic_carrier *carrier)
{
    return quic_carrier_open(terminator->quic_context, carrier);
}

int terminator_step_quic(const struct terminator *terminator, SSL *ssl, void *client)
{
    *current_step() = (struct step){terminator, client, .over_quic = true};

    int result = SSL_do_handshake(ssl);
    *current_step() = (struct step){0};
    return SSL_get_error(ssl, result);
}

bool terminator_was_challenged(const struct connection *connection)
{
    const SSL *ssl = tls_of(connection);

    return ssl && is_challenge(ssl);
}
