#include "tls/peer.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "base/escape.h"
#include "tls/offload.h"
#include "tls/transport.h"

struct slice tls_peer_version(const struct connection *connection)
{
    const SSL *ssl = tls_of(connection);

    if (tls_offload_of(connection))
        return SLICE("TLSv1.3");
    return ssl ? slice_from(SSL_get_version(ssl)) : NO_SLICE;
}

struct slice tls_peer_server_name(const struct connection *connection)
{
    const struct offload *offload = tls_offload_of(connection);
    const SSL *ssl = tls_of(connection);
    const char *name = ssl ? SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name) : NULL;

    if (offload)
        return offload_server_name(offload);
    return name ? slice_from(name) : NO_SLICE;
}

/* A resumed session has the certificate of the handshake that began it. */
static const X509 *certificate_of(const struct connection *connection)
{
    const struct offload *offload = tls_offload_of(connection);
    const SSL *ssl = tls_of(connection);

    if (offload)
        return offload->certificate;
    return ssl ? SSL_get0_peer_certificate(ssl) : NULL;
}

static struct slice show_certificate(const X509 *certificate, bool (*print)(BIO *, const X509 *),
                                     void (*append)(struct buffer *, struct slice), struct buffer *scratch)
{
    char *text = NULL;

    if (!certificate)
        return NO_SLICE;

    BIO *memory = BIO_new(BIO_s_mem());
    if (memory && print(memory, certificate)) {
        size_t length = (size_t)BIO_get_mem_data(memory, &text);
        append(scratch, (struct slice){text, length});
    } else {
        scratch->failed = true;
        ERR_clear_error();
    }
    BIO_free(memory);
    return buffer_slice(scratch);
}

static bool print_subject(BIO *out, const X509 *certificate)
{
    return X509_NAME_print_ex(out, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) >= 0;
}

struct slice tls_certificate_subject(const X509 *certificate, struct buffer *scratch)
{
    return show_certificate(certificate, print_subject, buffer_append, scratch);
}

struct slice tls_peer_subject(const struct connection *connection, struct buffer *scratch)
{
    return tls_certificate_subject(certificate_of(connection), scratch);
}

static bool print_pem(BIO *out, const X509 *certificate)
{
    return PEM_write_bio_X509(out, certificate) == 1;
}

static void append_encoded(struct buffer *out, struct slice text)
{
    escape_url(out, text, URL_PLAIN);
}

struct slice tls_certificate_pem(const X509 *certificate, struct buffer *scratch)
{
    return show_certificate(certificate, print_pem, append_encoded, scratch);
}

struct slice tls_peer_certificate(const struct connection *connection, struct buffer *scratch)
{
    return tls_certificate_pem(certificate_of(connection), scratch);
}
