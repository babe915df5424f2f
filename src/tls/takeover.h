/*
 * All that outlives a client's SSL: the keys of its records, and what is asked later about its handshake.
 * It is gathered during the handshake, from OpenSSL's callbacks for debugging.
 */
#pragma once

#include "tls/record_layer.h"

struct takeover {
    struct record_layer records;
    X509 *certificate; /* the client's, or NULL */
    char *names;       /* the protocol, and then any server name with its NUL */
    uint8_t protocol_length;
    bool has_server_name;
    int32_t unexplained_bytes; /* what OpenSSL's records hold, less the messages that it has told of */
};

/* Makes the takeover as the server starts to encrypt, unless memory runs out. Never for TLS 1.2. */
void takeover_note_key_log(struct takeover **takeover, const SSL *ssl, const char *line);

/* What the message callback says was sent. */
void takeover_note_sent(struct takeover *takeover, int type, struct slice bytes);

/*
 * As the handshake ends. After a true, the SSL must neither read nor write again. False if it has to stay:
 * for a suite that is not ours, for records that are padded or cut short, or because memory ran out.
 */
bool takeover_finish(struct takeover *takeover, const SSL *ssl);

/* As tls_protocol and tls_peer_server_name. */
struct slice takeover_protocol(const struct takeover *takeover);
struct slice takeover_server_name(const struct takeover *takeover);

/* NULL is ignored. */
void takeover_destroy(struct takeover *takeover);
