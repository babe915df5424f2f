/*
 * A flow's owner sends the HEAD, and then the BODY moves here until it is DONE. It is ABANDONED once the
 * receiver has no use for the rest.
 */
#include "dispatch/flow.h"

#include "http/trailers.h"
#include "net/bulk.h"

/* Below this, the extra system calls of a splice cost more than the copies that it saves. */
enum { WORTH_SPLICING_BYTES = 16 * 1024 };

/* Below this, a copy costs less than a gathering write. */
enum { WORTH_GATHERING_BYTES = 2 * 1024 };

void flow_begin_body(struct flow *flow, const struct head *head)
{
    flow->state = FLOW_BODY;
    flow->moved = true;
    flow->splices = head->body_length > CONNECTION_WINDOW;
    flow->writes_through = head->from_cache;
}

static void note_moved(struct flow *flow, uint64_t count, enum bulk_way way, uint64_t *bytes)
{
    *bytes += count;
    flow->moved |= count > 0;
    bulk_spend(count, way);
}

/* True if it has to wait. Otherwise the next peek has more of the file made ready, or copied. */
static bool send_file(struct flow *flow, struct stream_direct_io source, struct stream_direct_io sink,
                      uint64_t *bytes)
{
    struct stream_file *file = source.file;

    if (sink.connection->transport || *sink.remaining < *source.remaining)
        return false;
    for (uint64_t before = *bytes; file->ready;) {
        if (bulk_must_stop(*bytes - before))
            return true;

        uint64_t count = LESSER(file->ready, bulk_piece_bytes(BULK_SPLICED));
        enum splice_result result = connection_send_file(sink.connection, file->fd, file->offset, &count);
        flow->blocked = result == SPLICE_WAIT_SINK;
        if (result != SPLICE_MOVED)
            return flow->blocked;
        file->offset += count;
        file->ready -= count;
        *source.remaining -= count;
        *sink.remaining -= count;
        note_moved(flow, count, BULK_SPLICED, bytes);
    }
    file->wanted = true;
    return false;
}

/* While the sink is full, the body then waits in the kernel and takes no buffer. As try_splice. */
static bool read_into_sink(struct flow *flow, struct stream_direct_io source, struct stream *to,
                           uint64_t *bytes)
{
    size_t count = LESSER(*source.remaining, SIZE_MAX);

    if (source.file || !connection_is_bare(source.connection))
        return false;
    if (!source.connection->readable)
        return true;

    char *room = to->methods->reserve(to, &count);
    if (!room)
        return flow->blocked = !count;
    count = connection_read_into(source.connection, room, count);
    to->methods->commit(to, count);
    *source.remaining -= count;
    note_moved(flow, count, BULK_COPIED, bytes);
    return count && *source.remaining;
}

/* False where the bytes have to be copied. */
static bool try_splice(struct flow *flow, struct stream *from, struct stream *to, uint64_t *bytes)
{
    struct stream_direct_io source, sink;

    if (!stream_direct_io(from, false, &source) || (!source.file && *source.remaining < WORTH_SPLICING_BYTES))
        return false;
    if (!stream_direct_io(to, true, &sink))
        return to->methods->reserve && read_into_sink(flow, source, to, bytes);
    if (source.file)
        return send_file(flow, source, sink, bytes);

    enum bulk_way way = bulk_way_into(sink.connection);
    uint64_t count = LESSER(LESSER(*source.remaining, *sink.remaining), bulk_piece_bytes(way));
    switch (connection_splice(sink.connection, source.connection, &count)) {
    case SPLICE_MOVED:
        *source.remaining -= count;
        *sink.remaining -= count;
        note_moved(flow, count, way, bytes);
        return *source.remaining > 0;
    case SPLICE_WAIT_SINK: flow->blocked = true; return true;
    case SPLICE_WAIT_SOURCE: return true;
    case SPLICE_UNAVAILABLE: return false;
    }
    UNREACHABLE();
}

static size_t send_data(const struct flow *flow, struct stream *to, struct slice data)
{
    struct stream_direct_io sink;

    if (!flow->writes_through || data.length < WORTH_GATHERING_BYTES || !stream_direct_io(to, true, &sink) ||
        *sink.remaining < data.length || !connection_send_from(sink.connection, &data))
        return stream_send_data(to, data);
    *sink.remaining -= data.length;
    return data.length;
}

static bool move_data(struct flow *flow, struct stream *from, struct stream *to, struct slice data,
                      uint64_t *bytes)
{
    if (UNLIKELY(data.length > CONNECTION_WINDOW))
        data = slice_take(data, bulk_piece_bytes(BULK_COPIED));

    size_t count = send_data(flow, to, data);
    flow->blocked = count == 0;
    if (flow->blocked)
        return false;
    stream_consume(from, count);
    note_moved(flow, count, BULK_COPIED, bytes);
    return true;
}

bool flow_end_body(struct flow *flow, struct stream *to, const struct head *trailers)
{
    flow->blocked = !stream_send_end(to, trailers);
    if (flow->blocked)
        return false;
    flow->state = FLOW_DONE;
    flow->moved = true;
    return true;
}

static enum http_error move_pieces(struct flow *flow, struct stream *from, struct stream *to,
                                   const struct head *head, uint64_t *bytes)
{
    for (uint64_t before = *bytes;;) {
        struct stream_item item = {0};

        flow->blocked = flow->paused = false;
        if (flow->splices && try_splice(flow, from, to, bytes))
            return HTTP_OK;

        enum stream_event event = stream_peek(from, &item);
        flow->moved |= item.progress;
        switch (event) {
        case STREAM_DATA:
            if (bulk_must_stop(*bytes - before) || !move_data(flow, from, to, item.data, bytes))
                return HTTP_OK;
            break;
        case STREAM_END:
            if (flow_end_body(flow, to, item.head && head ? trailers_screen(item.head, head) : item.head))
                stream_consume(from, 0);
            return HTTP_OK;
        case STREAM_WAIT: flow->paused = item.paused; return HTTP_OK;
        case STREAM_FAILED: return item.error;
        case STREAM_HEAD: UNREACHABLE();
        }
    }
}

enum http_error flow_move_body(struct flow *flow, struct task *owner, struct stream *from, struct stream *to,
                               const struct head *head, uint64_t *bytes)
{
    uint64_t before = *bytes;
    enum http_error error = move_pieces(flow, from, to, head, bytes);

    if (flow->state == FLOW_BODY && !error)
        bulk_await_more(owner, *bytes - before);
    return error;
}
