/* TLS on a connection, in either role. */
#pragma once

#include "net/connection.h"

struct ssl_st;
struct offload;

enum handshake { HANDSHAKE_WAIT, HANDSHAKE_DONE, HANDSHAKE_FAILED };

/*
 * Takes over `ssl`, which may be NULL and is already in its connect or accept state. What the connection's
 * input holds is the start of the handshake. False if memory ran out.
 */
bool tls_attach(struct connection *connection, struct ssl_st *ssl);

/* Reads on. The connection's owner is woken after a WAIT. Data may be in the input by the time it is DONE. */
enum handshake tls_handshake(struct connection *connection);

/* Takes up a handshake whose certificate callback had put it off. Does nothing to any other. */
void tls_resume(struct connection *connection);

/*
 * For a server's key log callback and its message callback. Where both tell what offload.h needs of a
 * handshake of TLS 1.3, the SSL is freed at its end, if offload.h allows.
 */
void tls_note_key_log(const struct ssl_st *ssl, const char *line);
void tls_note_sent(const struct ssl_st *ssl, int type, struct slice bytes);

/* A connection with TLS has just one of these two, and a plain one has neither. */
struct ssl_st *tls_of(const struct connection *connection);
const struct offload *tls_offload_of(const struct connection *connection);

/* Why it broke, and towards a server what to do; or NULL if TLS was not the cause. Valid until this thread's
 * next call. */
const char *tls_failure(const struct connection *connection);

/* Whether that cause was the peer's certificate. */
bool tls_failed_to_verify(const struct connection *connection);

/* The protocol that ALPN agreed on, or an empty slice. */
struct slice tls_protocol(const struct connection *connection);
