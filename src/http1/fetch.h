/* HTTP/1 in the client's role: one request on a connection that stays the caller's. */
#pragma once

#include "http/stream.h"

/* Points the connection's wake-ups at `owner`. NULL if memory ran out. Fails with TERMINATED only before any
 * byte came. */
struct stream *http1_fetch(struct connection *connection, struct task *owner);

/* Ask before the release: have both messages ended, with nothing left over and no wish to close? */
bool http1_fetch_is_reusable(struct stream *stream);
