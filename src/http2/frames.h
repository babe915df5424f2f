/* What nghttp2 reports of a session's frames, passed on to its streams and charged to its allowance. */
#pragma once

#include "http2/session.h"

/* The session is the callbacks' user data. */
void http2_frames_listen(nghttp2_session_callbacks *callbacks);

/* Enough for a head well over the limit, in frames a quarter full, so that it still gets its 431. */
static inline uint32_t http2_most_continuations(const struct http2_session *session)
{
    return 32 + session->head_limit / (HTTP2_FRAME_BYTES / 4);
}
