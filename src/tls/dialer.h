/* TLS in the client's role, towards upstreams. */
#pragma once

#include "base/arena.h"
#include "base/report.h"
#include "tls/transport.h"

/* Read-only and shared. */
struct tls_dialer;

struct tls_dialer_file {
    const char *path; /* or NULL */
    struct origin origin;
};

struct tls_dialer_settings {
    struct tls_dialer_file ca; /* the system's unless set */
    struct tls_dialer_file certificate, key;
    const char *alpn; /* the protocol to offer, or NULL */
    bool verify;
};

/* One thread's latest session with one server. Zeroed, it is empty. */
struct tls_resumption {
    struct ssl_session_st *session;
};

/*
 * Blocks. The arena holds the result, which is NULL after an error. While any holder is left, the same
 * settings and the same contents of their files give the same dialer.
 */
struct tls_dialer *tls_dialer_load(struct arena *arena, const struct tls_dialer_settings *settings,
                                   struct report *report);

/* Any thread. NULL is ignored. */
struct tls_dialer *tls_dialer_hold(struct tls_dialer *dialer);
void tls_dialer_release(struct tls_dialer *dialer);

/* Starts a handshake with a server of that name or IP address. `resumption` must outlive the connection.
 * False if memory ran out. */
bool tls_dial(const struct tls_dialer *dialer, struct connection *connection, const char *name,
              struct tls_resumption *resumption);

/* For a connection that has moved to another thread. */
void tls_set_resumption(struct connection *connection, struct tls_resumption *resumption);

void tls_resumption_clear(struct tls_resumption *resumption);
