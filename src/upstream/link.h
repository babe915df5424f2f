/*
 * A connection to a server, on one thread: getting it ready, and streams on it in whichever protocol the
 * server speaks. It holds the server. An HTTP/1 link has one user at a time and an HTTP/2 link many; between
 * uses it is its pool's.
 */
#pragma once

#include "client/client.h"
#include "http/stream.h"
#include "net/connection.h"
#include "request/request.h"

enum link_state { LINK_CONNECTING, LINK_HANDSHAKING, LINK_READY, LINK_FAILED };

/* Zeroed but for `task`, it waits for nothing. Stop waiting with list_remove. */
struct link_waiter {
    struct list entry;
    struct task *task;
};

struct link {
    struct connection connection;
    struct task watch; /* owns the connection until it is ready, and while it is idle */
    struct list entry; /* in its pool: idle, or open to more users */
    struct list waiters;
    struct pool *pool;
    struct http2_origin *origin; /* once ready, for HTTP/2 */
    uint64_t since_ms;           /* when it was dialled, or last became idle */
    uint64_t idled_ms;           /* up to the last look at it, so without the time that a request then took */
    uint64_t announced_ms;       /* how long it may stay idle, by its last response */
    struct client_attachment attachment;
    struct client *keeper; /* whom it is idle for, if not for the pool */
    struct ip announced;   /* the client's address in its PROXY header */
    uint32_t users;
    uint8_t state;
    bool multiplexed, reused;
    bool personal; /* it carries one client's identity, and may serve no other */
};

/* Why a link could not be made. */
struct link_fault {
    enum http_error error;
    const char *text; /* a constant, or from error_text */
    int cause;        /* an errno value, or 0 */
};

/* For the pool. Starts to connect; NULL with errno set. `request` may be NULL. */
struct link *link_create(struct pool *pool, const struct request *request);
void link_destroy(struct link *link);

/* Whether it began with a PROXY header, and so can serve only the client named there. */
bool link_is_announced(const struct link *link);

/* Unless the state is READY or FAILED, the waiter is woken at its next change. */
enum link_state link_await(struct link *link, struct link_waiter *waiter);

struct link_fault link_fault(const struct link *link);
struct link_fault link_fault_of_errno(int cause);

/* On a link that is ready. NULL if memory ran out. */
struct stream *link_open_stream(struct link *link, struct task *owner);

/* Releases the stream, and returns whether the link is fit for another. */
bool link_close_stream(struct link *link, struct stream *stream, enum http_error why);

/* Whether the stream could leave the link fit, if only its response were read to the end. */
bool link_needs_reading_away(struct link *link, struct stream *stream);

/* For a link without a request: whether the server has closed it, or said anything else. */
bool link_is_over(struct link *link);

/* Whether a multiplexed link can take another user. */
bool link_has_room(const struct link *link);
