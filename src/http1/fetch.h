/* HTTP/1 in the client's role: one request on a connection that stays the caller's. */
#pragma once

#include "http/stream.h"

/* Wakes `owner` from now on. NULL if memory ran out. Fails with TERMINATED only before any byte came. */
struct stream *http1_fetch(struct connection *connection, struct task *owner);

/* Ask before the release: have both messages ended, with nothing left over and no wish to close? */
bool http1_fetch_is_reusable(struct stream *stream);

/* Whether reading the response to its end could make it so. If so, the request's head is needed no more. */
bool http1_fetch_may_become_reusable(struct stream *stream);
