/* The server's side of TLS for one listener. Shared and read-only; it lives as long as its arena. */
#pragma once

#include "tls/pem.h"
#include "tls/transport.h"

struct terminator_settings {
    const struct tls_setting *certificates, *keys; /* each ends with a NULL text */
    struct tls_setting client_ca, ciphers, groups;
    uint64_t ticket_lifetime_ms;
    bool strict_sni, only_tls13, client_optional, http2, http3;
    bool own_records;  /* see offload.h */
    bool any_protocol; /* what follows the handshake need not be HTTP, so ALPN goes unanswered */
};

enum offer { OFFER_NONE, OFFER_MADE, OFFER_LATER };

/* Certificates that change while a config is served. They come before those of the files. Any thread. */
struct certificate_source {
    /* Whether `offer` could have one. */
    bool (*knows)(const struct certificate_source *source, const char *name);
    /* `name` may be NULL. After OFFER_LATER the source has the client take another step. */
    enum offer (*offer)(const struct certificate_source *source, struct ssl_st *ssl, const char *name,
                        void *client);
    /* For tls-alpn-01. False if no challenge is under way for the name. */
    bool (*offer_proof)(struct ssl_st *ssl, const char *name);
};

struct terminator;
struct quic_carrier;

/* Blocks. After errors in the report it is not fit for handshakes. */
struct terminator *terminator_compile(struct arena *arena, const struct terminator_settings *settings,
                                      struct report *report);

/* Before any handshake. Keeps the pointer. */
void terminator_set_source(struct terminator *terminator, const struct certificate_source *source);

/* Whether a certificate of its files covers the name, which may be a wildcard. */
bool terminator_covers(const struct terminator *terminator, const char *name);

/* Each name of each of those. The terminator may be NULL. */
void terminator_each_name(const struct terminator *terminator,
                          void (*visit)(void *context, const char *name, const char *path, int64_t expires_s),
                          void *context);

/* Every file that it was made from. */
const struct pem_file *terminator_files(const struct terminator *terminator);

/* Whether a client that one has admitted is good for the other. NULL stands for a plain listener. */
bool terminator_same_client_auth(const struct terminator *a, const struct terminator *b);

/*
 * Starts or continues a handshake. The connection keeps no pointer to the terminator, so a later step may
 * come from another with the same client authentication. `client` is for the source.
 */
enum handshake terminator_step(const struct terminator *terminator, struct connection *connection,
                               void *client);

/* Whether it was compiled with `http3`, as the next two require. It may be NULL. */
bool terminator_serves_quic(const struct terminator *terminator);

/* See quic_carrier_open. */
struct ssl_st *terminator_open_quic(const struct terminator *terminator, struct quic_carrier *carrier);

/* As terminator_step, for one of those. Returns what SSL_get_error says, and leaves OpenSSL's errors queued.
 */
int terminator_step_quic(const struct terminator *terminator, struct ssl_st *ssl, void *client);

/* Whether the client came to validate a challenge. It has not been authenticated, and must not be served. */
bool terminator_was_challenged(const struct connection *connection);
