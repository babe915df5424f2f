/* A session from its opening to its close: it feeds nghttp2 the input, and has it write once a turn. */
#pragma once

#include "http2/session.h"

/* The connection's owner must call http2_session_read when woken. False if memory ran out. */
bool http2_session_open(struct http2_session *session, const struct http2_role *role,
                        struct connection *connection, uint64_t head_limit);

/* Once no stream is held. */
void http2_session_close(struct http2_session *session);

void http2_session_read(struct http2_session *session);

/* Frames at once what would be at the end of the turn, without after_write. False if nothing was scheduled.
 */
bool http2_session_write(struct http2_session *session);

/* If http2_snapshot_is_possible. Only http2_session_wake or http2_session_close may follow. */
void http2_session_sleep(struct http2_session *session);
void http2_session_wake(struct http2_session *session);

/* Sends a GOAWAY if there is room, and makes the session over. Not from within nghttp2. */
void http2_session_end(struct http2_session *session, uint32_t code);
