/*
 * All that outlives a client's SSL: the keys of its records, and what is asked later about its handshake.
 * It is gathered during the handshake, from OpenSSL's callbacks for debugging.
 */
#pragma once

#include "tls/record_layer.h"

struct offload {
    struct record_layer records;
    X509 *certificate;         /* the client's, or NULL */
    int32_t unexplained_bytes; /* what OpenSSL's records hold, less the messages that it has told of */
    uint8_t last_message;      /* the type of the latest of those */
    uint8_t protocol_length;
    bool has_server_name;
    char names[]; /* the protocol, and then any server name with its NUL */
};

/*
 * What the message callback says was sent. Makes the offload as the server starts to encrypt, unless memory
 * runs out. Never for TLS 1.2.
 */
void offload_note_sent(struct offload **slot, const SSL *ssl, int type, struct slice bytes);

/* Only the lines that follow the server's Finished are needed. NULL is ignored. */
void offload_note_key_log(struct offload *offload, const SSL *ssl, const char *line);

/*
 * As the handshake ends. After a true, the SSL must neither read nor write again. False if it has to stay:
 * for a suite that is not ours, for records that are padded, cut short or not all counted, or because memory
 * ran out.
 */
bool offload_finish(struct offload *offload, const SSL *ssl);

/* As tls_protocol and tls_peer_server_name. */
struct slice offload_protocol(const struct offload *offload);
struct slice offload_server_name(const struct offload *offload);

/* NULL is ignored. */
void offload_destroy(struct offload *offload);
