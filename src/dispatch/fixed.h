/* Answering streams whose whole response is known at once. Each is NULL if memory ran out. */
#pragma once

#include "http/stream.h"

/* A response head with the usual reason phrase, and room for that much more. NULL if memory ran out. */
struct head *fixed_head(unsigned status, size_t bytes);

/* Takes over the head, which may be NULL, and copies the body. A short upload is read away first, to keep the
 * connection. */
struct stream *fixed_answer(struct head *head, struct slice body);

/* The same, without waiting for any upload. */
struct stream *fixed_answer_at_once(struct head *head, struct slice body);

/* An error of the proxy's own, sent at once. */
struct stream *fixed_error(enum http_error error);

/* The same with the operator's own body, which is copied. The type is kept. */
struct stream *fixed_error_page(enum http_error error, struct slice media_type, struct slice body);

/* The same for a gRPC call: a 200 that is all trailers. */
struct stream *fixed_grpc_error(enum http_error error);
