#include "tls/peer.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "tls/transport.h"

struct slice tls_peer_version(const struct connection *connection)
{
    const SSL *ssl = tls_of(connection);

    return ssl ? slice_from(SSL_get_version(ssl)) : NO_SLICE;
}

struct slice tls_peer_subject(const struct connection *connection, struct buffer *scratch)
{
    const SSL *ssl = tls_of(connection);
    const X509 *certificate = ssl ? SSL_get0_peer_certificate(ssl) : NULL;
    char *text = NULL;

    if (!certificate)
        return NO_SLICE;

    BIO *memory = BIO_new(BIO_s_mem());
    if (memory && X509_NAME_print_ex(memory, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) >= 0) {
        size_t length = (size_t)BIO_get_mem_data(memory, &text);
        buffer_append(scratch, (struct slice){text, length});
    } else {
        scratch->failed = true;
        ERR_clear_error();
    }
    BIO_free(memory);
    return buffer_slice(scratch);
}
