#include "filter/relay.h"

enum stream_event relay_peek(struct stream *stream, struct stream_item *item)
{
    enum stream_event event = stream_peek(relay_of(stream)->inner, item);

    stream_mirror(stream, relay_of(stream)->inner);
    return event;
}

bool relay_send_head(struct stream *stream, struct head *head)
{
    bool sent = stream_send_head(relay_of(stream)->inner, head);

    stream_mirror(stream, relay_of(stream)->inner);
    return sent;
}

void relay_consume(struct stream *stream, size_t count)
{
    stream_consume(relay_of(stream)->inner, count);
}

size_t relay_send_data(struct stream *stream, struct slice data)
{
    return stream_send_data(relay_of(stream)->inner, data);
}

bool relay_send_end(struct stream *stream, const struct head *trailers)
{
    return stream_send_end(relay_of(stream)->inner, trailers);
}

bool relay_bypass(struct stream *stream, bool sending, struct stream_bypass *bypass)
{
    return stream_bypass(relay_of(stream)->inner, sending, bypass);
}
