/* Our message on one stream: taken from the stream's holder, and framed when nghttp2 gives it a turn. */
#pragma once

#include "http2/stream.h"

/* Queues a request's or a response's head, and copies what it needs. */
void http2_send_head(struct http2_stream *self, const struct head *head, bool ends);
size_t http2_send_data(struct stream *stream, struct slice data);
bool http2_send_end(struct stream *stream, const struct head *trailers);

/* Frames what is due now, of all streams, as far as the connection has room. Not from within nghttp2. */
void http2_send_frames(struct http2_session *session);

/* For frames.c. Moves the payload of a DATA frame to the connection. */
void http2_send_payload(struct http2_stream *self, size_t length);
