/* The start of a stream that wraps another. Each method here passes the call on; a wrapper replaces those it
 * cares about. */
#pragma once

#include "http/stream.h"

struct stream_wrapper {
    struct stream stream;
    struct stream *inner;
};

static inline struct stream_wrapper *wrapper_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct stream_wrapper, stream);
}

/* The holder sees the inner stream's flags through these two. */
enum stream_event wrapper_peek(struct stream *stream, struct stream_item *item);
bool wrapper_send_head(struct stream *stream, struct head *head);

void wrapper_consume(struct stream *stream, size_t count);
size_t wrapper_send_data(struct stream *stream, struct slice data);
bool wrapper_send_end(struct stream *stream, const struct head *trailers);

/* Only for a direction whose body the wrapper need not see. */
bool wrapper_direct_io(struct stream *stream, bool sending, struct stream_direct_io *direct_io);
/* For a wrapper that must see the response's body, and not the request's. */
bool wrapper_direct_upload(struct stream *stream, bool sending, struct stream_direct_io *direct_io);

/* Only for a wrapper that points to nothing in the config. */
bool wrapper_migrate(struct stream *stream, const struct upstream *upstream);
