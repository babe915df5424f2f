#include "tls/dialer.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "net/address.h"

struct tls_dialer {
    struct list entry;
    unsigned holders;
    uint64_t fingerprint;
    SSL_CTX *context;
};

/* Loading the system's authorities takes tens of milliseconds, so upstreams and reloads share dialers. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list dialers = {&dialers, &dialers};

struct tls_dialer *tls_dialer_hold(struct tls_dialer *dialer)
{
    if (!dialer)
        return NULL;
    pthread_mutex_lock(&lock);
    dialer->holders++;
    pthread_mutex_unlock(&lock);
    return dialer;
}

void tls_dialer_release(struct tls_dialer *dialer)
{
    if (!dialer)
        return;
    pthread_mutex_lock(&lock);
    bool last = --dialer->holders == 0;
    if (last)
        list_remove(&dialer->entry);
    pthread_mutex_unlock(&lock);
    if (!last)
        return;
    SSL_CTX_free(dialer->context);
    free(dialer);
}

static struct tls_dialer *hold_existing(uint64_t fingerprint)
{
    struct tls_dialer *found = NULL;

    pthread_mutex_lock(&lock);
    LIST_EACH(entry, &dialers)
        if (CONTAINER_OF(entry, struct tls_dialer, entry)->fingerprint == fingerprint)
            found = CONTAINER_OF(entry, struct tls_dialer, entry);
    if (found)
        found->holders++;
    pthread_mutex_unlock(&lock);
    return found;
}

static bool digest_file(struct tls_dialer_file file, uint64_t *fingerprint, struct report *report)
{
    char block[4096];
    struct stat status;
    ssize_t count = -1;

    *fingerprint = hash_mix(*fingerprint + 1);
    if (!file.path)
        return true;

    int fd = open(file.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0) {
        errno = EINVAL;
        while (S_ISREG(status.st_mode) && (count = read(fd, block, sizeof block)) > 0)
            *fingerprint = hash_bytes((struct slice){block, (size_t)count}, *fingerprint);
    }
    file_close(fd);
    OPENSSL_cleanse(block, sizeof block);
    if (count < 0)
        report_error(report, file.origin, "cannot read \"%s\": %s; name a PEM file that this user may read",
                     file.path, error_text(errno));
    return count == 0;
}

static bool refuse(struct tls_dialer_file file, const char *fault, struct report *report)
{
    report_error(report, file.origin, "\"%s\" %s", file.path, fault);
    ERR_clear_error();
    return false;
}

static bool load_files(SSL_CTX *context, const struct tls_dialer_settings *settings, struct report *report)
{
    struct tls_dialer_file key = settings->key.path ? settings->key : settings->certificate;

    if (settings->ca.path && !SSL_CTX_load_verify_file(context, settings->ca.path))
        return refuse(settings->ca, "holds no certificate; set tls_ca to a PEM file of authorities", report);
    if (!settings->certificate.path)
        return !key.path || refuse(key, "is a key without a certificate; add tls_cert", report);
    if (!SSL_CTX_use_certificate_chain_file(context, settings->certificate.path))
        return refuse(settings->certificate,
                      "holds no usable certificate; name a PEM file that starts with the client's", report);
    if (!SSL_CTX_use_PrivateKey_file(context, key.path, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return refuse(key, "holds no unencrypted key that belongs to tls_cert; set tls_key to that key",
                      report);
    return true;
}

/* Each connection gets a copy, since OpenSSL spoils a TLS 1.3 session by using it. */
static int on_session(SSL *ssl, SSL_SESSION *session)
{
    struct tls_resumption *resumption = SSL_get_app_data(ssl);

    SSL_SESSION_free(resumption->session);
    resumption->session = SSL_SESSION_dup(session);
    return 0;
}

static bool offer_protocol(SSL_CTX *context, const char *name)
{
    size_t length = strlen(name);
    unsigned char list[1 + UINT8_MAX] = {(unsigned char)length};

    ASSERT(length <= UINT8_MAX);
    memcpy(list + 1, name, list[0]);
    return SSL_CTX_set_alpn_protos(context, list, 1U + list[0]) == 0;
}

static SSL_CTX *make_context(const struct tls_dialer_settings *settings)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    static char no_password[] = "";

    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384:P-521") ||
        (settings->alpn && !offer_protocol(context, settings->alpn))) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_default_passwd_cb_userdata(context, no_password);
    SSL_CTX_set_verify(context, settings->verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    /* tls_ca may be an intermediate, or the server's own certificate. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, on_session);
    return context;
}

static void release(void *dialer)
{
    tls_dialer_release(dialer);
}

static struct tls_dialer *create(struct arena *arena, const struct tls_dialer_settings *settings,
                                 uint64_t fingerprint, struct report *report)
{
    struct tls_dialer *dialer = arena_defer(arena, release, calloc(1, sizeof *dialer));

    *dialer =
        (struct tls_dialer){.holders = 1, .fingerprint = fingerprint, .context = make_context(settings)};
    if (!dialer->context)
        arena_give_up(arena);
    if (!load_files(dialer->context, settings, report))
        return NULL;
    pthread_mutex_lock(&lock);
    list_append(&dialers, &dialer->entry);
    pthread_mutex_unlock(&lock);
    return dialer;
}

struct tls_dialer *tls_dialer_load(struct arena *arena, const struct tls_dialer_settings *settings,
                                   struct report *report)
{
    struct tls_dialer_settings full = *settings;
    uint64_t fingerprint = hash_bytes(slice_from(full.alpn ? full.alpn : ""), full.verify);

    /* The bundle and not the hashed folder, which OpenSSL would read in the middle of a handshake. */
    if (!full.ca.path && full.verify && !(full.ca.path = getenv(X509_get_default_cert_file_env())))
        full.ca.path = X509_get_default_cert_file();
    if (!digest_file(full.ca, &fingerprint, report) || !digest_file(full.certificate, &fingerprint, report) ||
        !digest_file(full.key, &fingerprint, report))
        return NULL;

    struct tls_dialer *dialer = hold_existing(fingerprint);
    return dialer ? arena_defer(arena, release, dialer) : create(arena, &full, fingerprint, report);
}

static bool expect_name(SSL *ssl, const char *name)
{
    struct address address;

    if (address_from_host(&address, name, 0))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name);
}

/* Resuming verifies nothing, and tickets beget tickets, so the certificate would never expire. */
static bool may_resume(const SSL *ssl, SSL_SESSION *session)
{
    const X509 *peer = session ? SSL_SESSION_get0_peer(session) : NULL;

    return peer && (SSL_get_verify_mode(ssl) == SSL_VERIFY_NONE ||
                    X509_cmp_current_time(X509_get0_notAfter(peer)) > 0);
}

bool tls_dial(const struct tls_dialer *dialer, struct connection *connection, const char *name,
              struct tls_resumption *resumption)
{
    SSL *ssl = SSL_new(dialer->context);

    if (!ssl || !expect_name(ssl, name) || !SSL_set_app_data(ssl, resumption)) {
        SSL_free(ssl);
        ERR_clear_error();
        return false;
    }
    SSL_SESSION *session = may_resume(ssl, resumption->session) ? SSL_SESSION_dup(resumption->session) : NULL;
    SSL_set_session(ssl, session);
    SSL_SESSION_free(session);
    SSL_set_connect_state(ssl);
    return tls_attach(connection, ssl);
}

void tls_set_resumption(struct connection *connection, struct tls_resumption *resumption)
{
    if (connection->transport)
        SSL_set_app_data(tls_of(connection), resumption);
}

void tls_resumption_clear(struct tls_resumption *resumption)
{
    SSL_SESSION_free(resumption->session);
    resumption->session = NULL;
}
