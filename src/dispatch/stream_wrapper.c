#include "dispatch/stream_wrapper.h"

enum stream_event wrapper_peek(struct stream *stream, struct stream_item *item)
{
    enum stream_event event = stream_peek(wrapper_of(stream)->inner, item);

    stream_mirror(stream, wrapper_of(stream)->inner);
    return event;
}

bool wrapper_send_head(struct stream *stream, struct head *head)
{
    bool sent = stream_send_head(wrapper_of(stream)->inner, head);

    stream_mirror(stream, wrapper_of(stream)->inner);
    return sent;
}

void wrapper_consume(struct stream *stream, size_t count)
{
    stream_consume(wrapper_of(stream)->inner, count);
}

size_t wrapper_send_data(struct stream *stream, struct slice data)
{
    return stream_send_data(wrapper_of(stream)->inner, data);
}

bool wrapper_send_end(struct stream *stream, const struct head *trailers)
{
    return stream_send_end(wrapper_of(stream)->inner, trailers);
}

bool wrapper_direct_io(struct stream *stream, bool sending, struct stream_direct_io *direct_io)
{
    return stream_direct_io(wrapper_of(stream)->inner, sending, direct_io);
}

bool wrapper_direct_upload(struct stream *stream, bool sending, struct stream_direct_io *direct_io)
{
    return sending && wrapper_direct_io(stream, sending, direct_io);
}

bool wrapper_migrate(struct stream *stream, const struct upstream *upstream)
{
    return stream_migrate(wrapper_of(stream)->inner, upstream);
}
