/* The traffic to one server. Each thread counts its own, inside its pool. */
#pragma once

#include "http/error.h"
#include "metrics/counter.h"

/* The errors that are a server's own. */
/* clang-format off */
#define SERVER_ERRORS(ROW) \
    ROW(REFUSED) \
    ROW(UNROUTABLE) \
    ROW(CONNECT_TIMEOUT) \
    ROW(TERMINATED) \
    ROW(RESPONSE_CUT) \
    ROW(BAD_RESPONSE) \
    ROW(RESPONSE_TOO_LARGE) \
    ROW(RESPONSE_TIMEOUT) \
    ROW(TLS_CERTIFICATE) \
    ROW(TLS_PROTOCOL)
/* clang-format on */

enum server_count {
    SERVER_REQUESTS, /* tries that were given a connection */
    SERVER_REUSES,
    SERVER_DIALS,
    SERVER_RETRIES,
    SERVER_FAIL_STATUS, /* this and all that follow are errors */
#define ROW(name) SERVER_##name,
    SERVER_ERRORS(ROW)
#undef ROW
        SERVER_COUNTS,
    SERVER_FIRST_ERROR = SERVER_FAIL_STATUS,
};

struct server_stats {
    struct counter counts[SERVER_COUNTS];
};

static inline void server_stats_count(struct server_stats *stats, enum server_count which)
{
    counter_add(&stats->counts[which], 1);
}

/* SERVER_COUNTS for an error that is not the server's. */
enum server_count server_count_of_error(enum http_error error);

/* An error's Proxy-Status type, or "fail_status". */
const char *server_error_type(enum server_count which);
