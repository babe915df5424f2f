/*
 * A pump copies small messages, for which a splice's pipe costs more than it saves. After a large read it
 * splices, until several pieces in a row are small: one alone is just the end of a long message. Once the
 * source has ended and the sink has it all, it is shut.
 */
#include "tcp/pump.h"

#include "net/bulk.h"

enum { LARGE_PIECE_BYTES = 16 * 1024, SMALL_PIECES_SPLICED = 4 };

/* The input's block becomes the output's. Writing at once frees it for the next connection while it is warm.
 */
static size_t hand_over(struct connection *source, struct connection *sink)
{
    size_t count = buffer_length(&source->input);

    if (UNLIKELY(sink->output.data))
        buffer_clear(&sink->output);
    sink->output = source->input;
    source->input = (struct buffer){0};
    connection_flush(sink);
    if (UNLIKELY(sink->blocked))
        buffer_shrink(&sink->output);
    return count;
}

static size_t try_splice(struct pump *pump, struct connection *source, struct connection *sink)
{
    enum bulk_way way = bulk_way_into(sink);
    uint64_t count = bulk_piece_bytes(way);

    if (connection_splice(sink, source, &count) != SPLICE_MOVED)
        return 0;
    pump->splices = count >= LARGE_PIECE_BYTES ? SMALL_PIECES_SPLICED : pump->splices - 1;
    bulk_spend(count, way);
    return count;
}

static size_t read_and_write(struct pump *pump, struct connection *source, struct connection *sink)
{
    size_t count = pump->splices ? try_splice(pump, source, sink) : 0;

    if (count)
        return count;
    if (!buffer_length(&source->input) && !connection_fill(source))
        return 0;
    if (buffer_length(&source->input) >= LARGE_PIECE_BYTES) {
        pump->splices = SMALL_PIECES_SPLICED;
        bulk_spend(buffer_length(&source->input), BULK_COPIED);
    }
    return hand_over(source, sink);
}

size_t pump_move(struct pump *pump, struct connection *source, struct connection *sink)
{
    if (sink->write_error || !connection_is_drained(sink))
        return 0;

    bool had_input = buffer_length(&source->input);
    size_t count = read_and_write(pump, source, sink);
    bulk_await_more(source->owner, count);
    if (UNLIKELY(source->ended) && !source->read_error) {
        pump->shut = true;
        /* Our close_notify would vouch for an end that the source's TLS did not. */
        sink->sealed_end |= source->ended_quietly;
        connection_shut(sink);
    } else if (UNLIKELY(had_input) && source->readable) {
        /* The socket wakes nobody again until it has been read. */
        task_wake(source->owner);
    }
    return count;
}
