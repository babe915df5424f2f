/* Writes HTTP/1.1 afresh. No I/O; if memory runs out, the buffer is marked as failed. */
#pragma once

#include "base/buffer.h"
#include "http/head.h"

/* Each adds the framing field that `body_length` calls for, and the hop-by-hop fields of the head's flags. */
void http1_write_request(struct buffer *out, const struct head *request);

/* `chunked` is for a body of unknown length. `connection` is a Connection option, or empty. */
void http1_write_response(struct buffer *out, const struct head *response, bool chunked,
                          struct slice connection);

/* The data is not empty. */
void http1_write_chunk(struct buffer *out, struct slice data);

/* `trailers` may be NULL. */
void http1_write_last_chunk(struct buffer *out, const struct head *trailers);
