/* The server's side of TLS for one listener. Shared and read-only; it lives as long as its arena. */
#pragma once

#include "tls/pem.h"
#include "tls/transport.h"

struct terminator_settings {
    const struct tls_setting *certificates, *keys; /* each ends with a NULL text */
    struct tls_setting client_ca, ciphers, groups;
    uint64_t ticket_lifetime_ms;
    bool strict_sni, only_tls13, client_optional, http2;
};

struct terminator;

/* Blocks. After errors in the report it is not fit for handshakes. */
const struct terminator *terminator_compile(struct arena *arena, const struct terminator_settings *settings,
                                            struct report *report);

/* Every file that it was made from. */
const struct pem_file *terminator_files(const struct terminator *terminator);

/* Whether a client that one has admitted is good for the other. NULL stands for a plain listener. */
bool terminator_same_client_auth(const struct terminator *a, const struct terminator *b);

/*
 * Starts or continues a handshake. The connection keeps no pointer to the terminator, so a later step may
 * come from another with the same client authentication.
 */
enum handshake terminator_step(const struct terminator *terminator, struct connection *connection);
