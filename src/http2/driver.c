/*
 * A session is open, asleep or over.
 *
 *     open    Our SETTINGS are queued first. Each read goes frame by frame past screen.c to nghttp2, whose
 *             callbacks are in frames.c. At the end of the turn the writer frames what is due, and then calls
 *             the role's after_write.
 *     asleep  It is idle, and has a snapshot in place of nghttp2's 25 KB. Waking opens it with a new engine.
 *     over    The connection ended or failed, nghttp2 has nothing left to do after a GOAWAY, the peer flooded
 *             or broke the protocol, memory ran out, or the role ended it. Every stream is closed, and the
 *             role closes the session once their holders have released them.
 */
#include "http2/driver.h"

#include <errno.h>

#include "base/allocator.h"
#include "http2/frames.h"
#include "http2/screen.h"
#include "http2/send.h"
#include "http2/snapshot.h"

enum {
    /* Streams' windows are what bounds memory, so this one only has to stay out of their way. */
    CONNECTION_WINDOW_BYTES = 1 << 30,
    /* More than all streams together have reason to queue. The rest answers a peer that does not read. */
    MOST_QUEUED_FRAMES = 2000,
};

/* Some builds have a limit of their own, too low for a large head. Version numbers do not tell which. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void nghttp2_option_set_max_continuations(nghttp2_option *option, size_t val) __attribute__((weak));

/* Likewise a limit on resets, which no good request earns back. The allowance stands in for it. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void nghttp2_option_set_stream_reset_rate_limit(nghttp2_option *option, uint64_t burst, uint64_t rate)
    __attribute__((weak));

static int create_engine(struct http2_session *session, nghttp2_session_callbacks *callbacks,
                         nghttp2_option *option)
{
    nghttp2_mem allocator = ALLOCATOR(NULL);

    http2_frames_listen(callbacks);
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_max_send_header_block_length(option, 2 * (size_t)HEAD_MOST_BYTES);
    nghttp2_option_set_peer_max_concurrent_streams(option, HTTP2_MOST_STREAMS);
    if (nghttp2_option_set_max_continuations)
        nghttp2_option_set_max_continuations(option, http2_most_continuations(session));
    if (nghttp2_option_set_stream_reset_rate_limit)
        nghttp2_option_set_stream_reset_rate_limit(option, UINT64_MAX, 0);
    if (session->role->serves)
        return nghttp2_session_server_new3(&session->engine, callbacks, session, option, &allocator);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
    return nghttp2_session_client_new3(&session->engine, callbacks, session, option, &allocator);
}

static bool send_settings(struct http2_session *session)
{
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_MOST_STREAMS},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, session->head_limit},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
        {NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 1}, /* only a server says so */
    };
    size_t count = COUNT_OF(settings) - !session->role->serves;

    if (!session->role->serves)
        settings[0] = (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0};
    return !nghttp2_submit_settings(session->engine, NGHTTP2_FLAG_NONE, settings, count);
}

/* Leaves no engine if memory ran out. */
static bool start_engine(struct http2_session *session)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    bool created = !nghttp2_session_callbacks_new(&callbacks) && !nghttp2_option_new(&option) &&
                   !create_engine(session, callbacks, option);

    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);
    if (created && send_settings(session) &&
        (!session->snapshot || http2_snapshot_restore(session->snapshot, session)) &&
        !nghttp2_session_set_local_window_size(session->engine, NGHTTP2_FLAG_NONE, 0,
                                               CONNECTION_WINDOW_BYTES))
        return true;
    if (created)
        nghttp2_session_del(session->engine);
    session->engine = NULL;
    return false;
}

static bool is_finished(struct http2_session *session)
{
    return session->connection->ended ||
           (!nghttp2_session_want_read(session->engine) && !nghttp2_session_want_write(session->engine)) ||
           /* A server's last words may still be there to read. */
           (session->connection->write_error &&
            (session->role->serves || session->connection->write_error == ENOMEM));
}

static void write_frames(struct http2_session *session)
{
    http2_send_frames(session);
    if (!session->over && is_finished(session))
        http2_streams_close(session);
}

static void run_writer(struct task *task)
{
    struct http2_session *session = CONTAINER_OF(task, struct http2_session, writer);

    write_frames(session);
    session->role->after_write(session);
}

bool http2_session_write(struct http2_session *session)
{
    if (!task_is_queued(&session->writer))
        return false;
    task_cancel(&session->writer);
    write_frames(session);
    return true;
}

bool http2_session_open(struct http2_session *session, const struct http2_role *role,
                        struct connection *connection, uint64_t head_limit)
{
    *session = (struct http2_session){.role = role,
                                      .connection = connection,
                                      .writer.run = run_writer,
                                      .screened_bytes = role->serves ? NGHTTP2_CLIENT_MAGIC_LEN : 0,
                                      .head_limit = (uint32_t)LESSER(head_limit, HEAD_MOST_BYTES)};
    list_init(&session->streams);
    allowance_init(&session->allowance);
    return start_engine(session);
}

static void run_out_of_memory(struct http2_session *session)
{
    connection_fail(session->connection, ENOMEM);
    http2_streams_close(session);
}

void http2_session_sleep(struct http2_session *session)
{
    session->snapshot = http2_snapshot_take(session);
    nghttp2_session_del(session->engine);
    session->engine = NULL;
    task_cancel(&session->writer);
    if (!session->snapshot)
        run_out_of_memory(session);
}

void http2_session_wake(struct http2_session *session)
{
    if (!start_engine(session))
        run_out_of_memory(session);
    http2_snapshot_free(session->snapshot);
    session->snapshot = NULL;
}

void http2_session_close(struct http2_session *session)
{
    ASSERT(!session->held_count);
    http2_streams_close(session);
    nghttp2_session_del(session->engine);
    http2_snapshot_free(session->snapshot);
    field_section_clear(&session->block);
    task_cancel(&session->writer);
}

void http2_session_end(struct http2_session *session, uint32_t code)
{
    if (session->over)
        return;
    nghttp2_session_terminate_session(session->engine, code);
    http2_send_frames(session);
    http2_streams_close(session);
}

/* Returns nghttp2's error, or how much it took: all but a frame's first few bytes, which wait for more. */
static ssize_t feed_engine(struct http2_session *session, struct slice input)
{
    struct slice rest = input;

    while (rest.length &&
           (session->screened_bytes || (session->screened_bytes = http2_screen_frame(session, rest)))) {
        struct slice piece = slice_take(rest, session->screened_bytes);
        ssize_t result = nghttp2_session_mem_recv(session->engine, (const uint8_t *)piece.data, piece.length);
        if (result < 0)
            return result;
        session->screened_bytes -= (uint32_t)piece.length;
        rest = slice_skip(rest, piece.length);
    }
    return (ssize_t)(input.length - rest.length);
}

static void parse(struct http2_session *session, struct buffer *input)
{
    ssize_t result = feed_engine(session, buffer_slice(input));

    if (result > 0) {
        session->read_count++;
        allowance_note_read(&session->allowance, (size_t)result);
        buffer_consume(input, (size_t)result);
    }
    if (result == NGHTTP2_ERR_NOMEM) {
        run_out_of_memory(session);
    } else if (result < 0 || allowance_is_overdrawn(&session->allowance) ||
               nghttp2_session_get_outbound_queue_size(session->engine) > MOST_QUEUED_FRAMES) {
        session->peer_erred = true;
        http2_session_end(session, result == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR
                                                                          : NGHTTP2_ENHANCE_YOUR_CALM);
    }
}

void http2_session_read(struct http2_session *session)
{
    struct connection *connection = session->connection;

    http2_session_schedule_write(session);
    if (session->over)
        return;
    connection_fill(connection);
    if (buffer_length(&connection->input))
        parse(session, &connection->input);
    if (session->over || !buffer_length(&connection->input))
        buffer_clear(&connection->input);
    else
        buffer_shrink(&connection->input);
}
