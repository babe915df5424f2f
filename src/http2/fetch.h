/* HTTP/2 in the client's role: many requests on one connection, which stays the caller's. One thread. */
#pragma once

#include "http/stream.h"

struct http2_origin;

/*
 * Starts a session on a connection that is established, and becomes its owner. `watcher` is woken when the
 * session becomes spent. NULL if memory ran out.
 */
struct http2_origin *http2_origin_open(struct connection *connection, struct task *watcher);

/* After the last stream's release, before the connection's close. Sends a GOAWAY if it can do so at once. */
void http2_origin_close(struct http2_origin *origin);

/* Whether it takes no more requests: it has failed, fallen silent, heard a GOAWAY or run out of ids. */
bool http2_origin_is_spent(const struct http2_origin *origin);

/* Whether it can take another request now. */
bool http2_origin_has_room(const struct http2_origin *origin);

/*
 * NULL if memory ran out. Its send_head always succeeds, and copies what it needs. It fails with UNPROCESSED
 * where the server is known not to have acted on it (REFUSED_STREAM, or past a GOAWAY's last id), and with
 * TERMINATED only before any of a response came. Releasing it early resets that stream alone.
 */
struct stream *http2_fetch(struct http2_origin *origin, struct task *owner);
