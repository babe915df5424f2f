#include "http2/session.h"

#include <errno.h>

enum { BATCH_BYTES = 96 * 1024 };

bool http2_session_has_room(struct http2_session *session)
{
    struct connection *connection = session->connection;

    return (!connection->blocked && !connection->write_error &&
            buffer_length(&connection->output) < BATCH_BYTES) ||
           connection_room(connection);
}

void http2_session_put(struct http2_session *session, struct slice bytes)
{
    struct buffer *output = &session->connection->output;

    /* Many small frames follow, and would have it grow again and again. */
    if (!output->data && !list_is_empty(&session->streams))
        buffer_reserve(output, CONNECTION_WINDOW + HTTP2_FRAME_BYTES / 2);
    buffer_append(output, bytes);
    connection_send(session->connection);
}

void http2_session_check(struct http2_session *session, int result)
{
    if (result < 0 && nghttp2_is_fatal(result))
        connection_fail(session->connection, ENOMEM);
    http2_session_schedule_write(session);
}

void http2_session_fail(struct http2_session *session, uint32_t code)
{
    http2_session_check(session, nghttp2_session_terminate_session(session->engine, code));
}
