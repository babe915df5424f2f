#include "tls/quic_carrier.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

enum { TRANSPORT_PARAMETERS = 0x39 };

static struct quic_carrier *carrier_of(const SSL *ssl)
{
    return SSL_get_app_data(ssl);
}

static bool has_extension(SSL *ssl, unsigned type)
{
    const unsigned char *data;
    size_t length;

    return SSL_client_hello_get0_ext(ssl, type, &data, &length);
}

/* With no version agreed yet, OpenSSL would send the nearest alert that TLS 1.2 has. */
static int refuse(SSL *ssl, int *alert, uint8_t description, int reason)
{
    *alert = carrier_of(ssl)->alert = description;
    ERR_raise(ERR_LIB_SSL, reason);
    return SSL_CLIENT_HELLO_ERROR;
}

/* What TLS leaves to the client and QUIC does not: RFC 9001, section 8. */
static int check_hello(SSL *ssl, int *alert, void *unused)
{
    (void)unused;
    if (!has_extension(ssl, TRANSPORT_PARAMETERS))
        return refuse(ssl, alert, SSL_AD_MISSING_EXTENSION, SSL_R_BAD_EXTENSION);
    if (!has_extension(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation))
        return refuse(ssl, alert, SSL_AD_NO_APPLICATION_PROTOCOL, SSL_R_NO_APPLICATION_PROTOCOL);
    if (SSL_client_hello_get0_session_id(ssl, NULL))
        return refuse(ssl, alert, SSL_AD_ILLEGAL_PARAMETER, SSL_R_INVALID_SESSION_ID);
    return SSL_CLIENT_HELLO_SUCCESS;
}

static int take_parameters(SSL *ssl, unsigned type, unsigned message, const unsigned char *data,
                           size_t length, X509 *certificate, size_t depth, int *alert, void *unused)
{
    struct quic_carrier *carrier = carrier_of(ssl);

    (void)type, (void)message, (void)certificate, (void)depth, (void)unused;
    *alert = SSL_AD_ILLEGAL_PARAMETER;
    return carrier->methods->take_parameters(carrier, (struct slice){(const char *)data, length});
}

static int give_parameters(SSL *ssl, unsigned type, unsigned message, const unsigned char **data,
                           size_t *length, X509 *certificate, size_t depth, int *alert, void *unused)
{
    struct quic_carrier *carrier = carrier_of(ssl);
    struct slice parameters = carrier->methods->give_parameters(carrier);

    (void)type, (void)message, (void)certificate, (void)depth, (void)unused;
    *alert = SSL_AD_INTERNAL_ERROR;
    *data = (const unsigned char *)parameters.data;
    *length = parameters.length;
    return parameters.data ? 1 : -1;
}

static void take_secret(void *context, const struct traffic_secret *secret)
{
    struct quic_carrier *carrier = context;

    carrier->methods->take_secret(carrier, secret);
}

static void on_key_log(const SSL *ssl, const char *line)
{
    key_log_read(ssl, line, take_secret, carrier_of(ssl));
}

static enum encryption_level level_of(uint8_t message_type)
{
    return message_type == SSL3_MT_SERVER_HELLO        ? LEVEL_INITIAL
           : message_type == SSL3_MT_NEWSESSION_TICKET ? LEVEL_APPLICATION
                                                       : LEVEL_HANDSHAKE;
}

static void on_message(int sent, int version, int type, const void *data, size_t length, SSL *ssl,
                       void *unused)
{
    struct quic_carrier *carrier = carrier_of(ssl);
    const uint8_t *bytes = data;

    (void)version, (void)unused;
    if (sent && type == SSL3_RT_HANDSHAKE)
        carrier->methods->send(carrier, level_of(bytes[0]), (struct slice){data, length});
    else if (sent && type == SSL3_RT_ALERT && !carrier->alert)
        carrier->alert = bytes[1];
}

static bool suits_quic(const SSL_CIPHER *cipher)
{
    uint32_t id = SSL_CIPHER_get_id(cipher);

    return id == TLS1_3_CK_AES_128_GCM_SHA256 || id == TLS1_3_CK_AES_256_GCM_SHA384 ||
           id == TLS1_3_CK_CHACHA20_POLY1305_SHA256;
}

static const char *list_suitable_ciphers(struct arena *arena, const SSL_CTX *context)
{
    STACK_OF(SSL_CIPHER) *ciphers = SSL_CTX_get_ciphers(context);
    const char *list = NULL;

    for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++) {
        const SSL_CIPHER *cipher = sk_SSL_CIPHER_value(ciphers, i);
        const char *name = SSL_CIPHER_get_name(cipher);
        if (suits_quic(cipher))
            list = list ? arena_printf(arena, "%s:%s", list, name) : name;
    }
    return list;
}

void quic_carrier_prepare(struct arena *arena, SSL_CTX *context, struct tls_setting ciphers,
                          struct report *report)
{
    const char *suitable = list_suitable_ciphers(arena, context);

    if (!suitable)
        report_error(report, ciphers.origin,
                     "tls_ciphers leaves no cipher for http3; add one such as TLS_AES_128_GCM_SHA256");
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_client_hello_cb(context, check_hello, NULL);
    SSL_CTX_set_keylog_callback(context, on_key_log);
    SSL_CTX_set_msg_callback(context, on_message);
    if ((suitable && !SSL_CTX_set_ciphersuites(context, suitable)) ||
        !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_add_custom_ext(context, TRANSPORT_PARAMETERS,
                                SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_3_ENCRYPTED_EXTENSIONS, give_parameters,
                                NULL, NULL, take_parameters, NULL))
        arena_give_up(arena);
}

SSL *quic_carrier_open(SSL_CTX *context, struct quic_carrier *carrier)
{
    SSL *ssl = SSL_new(context);

    if (!ssl)
        return NULL;
    SSL_set_accept_state(ssl);
    SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_set0_rbio(ssl, BIO_new(BIO_s_mem()));
    SSL_set0_wbio(ssl, BIO_new(BIO_s_null()));
    if (SSL_get_rbio(ssl) && SSL_get_wbio(ssl) && SSL_set_app_data(ssl, carrier))
        return ssl;
    SSL_free(ssl);
    return NULL;
}
