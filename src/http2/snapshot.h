/*
 * All that nghttp2 knows of an idle client, in a few hundred bytes, from which a new engine can carry on.
 * Only for the server's role, and not from within nghttp2.
 */
#pragma once

#include "http2/session.h"

struct http2_snapshot;

/* Whether the engine is between frames, without streams, and has nothing to send or to finish. */
bool http2_snapshot_is_possible(const struct http2_session *session);

/* NULL if memory ran out. Either way the engine is then good only for deleting. */
struct http2_snapshot *http2_snapshot_take(struct http2_session *session);

/* Into a new engine that has only our SETTINGS queued. False if memory ran out. */
bool http2_snapshot_restore(const struct http2_snapshot *snapshot, struct http2_session *session);

/* NULL is ignored. */
void http2_snapshot_free(struct http2_snapshot *snapshot);
