/*
 * What QUIC needs of a TLS server (RFC 9001, section 4): the handshake's messages without their records, its
 * secrets, and an extension for transport parameters. OpenSSL 3.0 has no interface for that, but its
 * callbacks for debugging tell as much.
 */
#pragma once

#include <openssl/types.h>

#include "tls/key_log.h"
#include "tls/pem.h"

struct quic_carrier;

/* Called within a step. What they are given is valid for the call. */
struct quic_carrier_methods {
    /* For each hello. False ends the handshake. */
    bool (*take_parameters)(struct quic_carrier *carrier, struct slice parameters);
    /* After the server's handshake secret. They must outlast the step. NO_SLICE ends the handshake. */
    struct slice (*give_parameters)(struct quic_carrier *carrier);
    void (*take_secret)(struct quic_carrier *carrier, const struct traffic_secret *secret);
    void (*send)(struct quic_carrier *carrier, enum encryption_level level, struct slice message);
};

struct quic_carrier {
    const struct quic_carrier_methods *methods;
    uint8_t alert; /* for the client, or 0 */
};

/* Makes a server's context one for QUIC and HTTP/3. Its ciphers, which are set, are cut to QUIC's. */
void quic_carrier_prepare(struct arena *arena, SSL_CTX *context, struct tls_setting ciphers,
                          struct report *report);

/* A server that reads records from its memory BIO, and whose own go nowhere. NULL if memory ran out. */
SSL *quic_carrier_open(SSL_CTX *context, struct quic_carrier *carrier);
