#include "upstream/discard.h"

#include "base/context.h"
#include "base/memory.h"
#include "upstream/lifetime.h"

/* Even with discard_timeout off. */
enum { LONGEST_MS = 60 * 1000 };

struct discard {
    struct task task;
    struct timer timer;
    struct list entry;
    struct upstream_connection *connection;
    struct stream *stream;
    uint64_t bytes_left;
    bool to_end;
};

static void start(void), abort_all(void);
CONTEXT_SLOT(struct list, discards, .start = start, .stop = abort_all)

static void start(void)
{
    list_init(discards());
}

static void finish(struct discard *discard)
{
    pool_put_back(discard->connection,
                  upstream_connection_close_stream(discard->connection, discard->stream, HTTP_OK));
    task_cancel(&discard->task);
    timer_stop(&discard->timer);
    list_remove(&discard->entry);
    memory_give(discard, sizeof *discard);
}

static bool is_worth_reading(const struct discard *discard)
{
    struct stream_direct_io rest;

    return discard->to_end ||
           (upstream_connection_needs_discard(discard->connection, discard->stream) &&
            !(stream_direct_io(discard->stream, false, &rest) && *rest.remaining > discard->bytes_left));
}

/* False once it is over, one way or the other. */
static bool read_away(struct discard *discard)
{
    while (is_worth_reading(discard)) {
        struct stream_item item = {0};
        switch (stream_peek(discard->stream, &item)) {
        case STREAM_WAIT: return true;
        case STREAM_FAILED: return false;
        case STREAM_END: stream_consume(discard->stream, 0); return false;
        case STREAM_HEAD:
            if (head_is_event_stream(item.head))
                return false;
            discard->connection->announced_ms = lifetime_announced_ms(item.head);
            break;
        case STREAM_DATA:
            if (item.data.length > discard->bytes_left)
                return false;
            discard->bytes_left -= item.data.length;
            break;
        }
        stream_consume(discard->stream, item.data.length);
    }
    return false;
}

static void run(struct task *task)
{
    struct discard *discard = CONTAINER_OF(task, struct discard, task);

    if (!read_away(discard) || !timer_is_running(&discard->timer))
        finish(discard);
}

static void on_timeout(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct discard, timer)->task);
}

bool discard_response(struct upstream_connection *connection, struct stream *stream,
                      const struct discard_limits *limits)
{
    struct discard begun = {.task.run = run,
                            .timer.expire = on_timeout,
                            .connection = connection,
                            .stream = stream,
                            .bytes_left = limits->bytes,
                            .to_end = limits->to_end};
    /* One that serves a single client has nobody to go back to later. */
    bool may_wait = limits->to_end || !upstream_connection_is_for_one_client(connection);
    struct discard *discard = read_away(&begun) && may_wait ? memory_take(sizeof *discard) : NULL;

    if (!discard)
        return false;
    *discard = begun;
    list_append(discards(), &discard->entry);
    stream->owner = &discard->task;
    if (stream->connection)
        stream->connection->owner = &discard->task;
    timer_start(&discard->timer, LESSER(limits->timeout_ms, LONGEST_MS));
    task_wake(&discard->task);
    return true;
}

static void abort_all(void)
{
    LIST_EACH(entry, discards())
        finish(CONTAINER_OF(entry, struct discard, entry));
}
