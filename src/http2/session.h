/*
 * What both roles share: an nghttp2 session on a connection, for one thread. Input is parsed as it comes, and
 * each stream's share waits in that stream. Output is framed once, at the end of a turn.
 *
 * Each of these files uses only those below it:
 *
 *     serve.c, fetch.c    the two roles
 *     liveness.c          whether a silent server is still there
 *     driver.c            opens, reads and ends a session, and puts it to sleep
 *     snapshot.c          what is kept of nghttp2 while a session sleeps
 *     screen.c            what nghttp2 leaves unchecked
 *     frames.c            nghttp2's callbacks
 *     receive.c, send.c   a stream's two messages
 *     stream.c            a stream's life
 *     session.c           what a session's streams share
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "http/allowance.h"
#include "http/field_section.h"
#include "http2/history.h"
#include "net/connection.h"

enum { HTTP2_MOST_STREAMS = 100, HTTP2_FRAME_BYTES = 16 * 1024, HTTP2_FRAME_HEADER_BYTES = 9 };

struct http2_session;
struct http2_snapshot;
struct http2_stream;

struct http2_role {
    bool serves;
    /* In the server's role: the stream for a request that begins, or NULL. */
    struct http2_stream *(*accept)(struct http2_session *session);
    /* Takes over a head other than trailers, as field_section_read left it. */
    void (*take_head)(struct http2_stream *stream, struct head *head, enum http_error error);
    /* Finds a holder for a stream that take_head left `withheld`. */
    void (*hand_over)(struct http2_stream *stream);
    /* Follows each turn's writing, outside nghttp2. It may close the session. */
    void (*after_write)(struct http2_session *session);
};

/* While snapshot.c plays the client, nghttp2's callbacks leave the session alone. */
struct http2_offline {
    /* Optional. Is shown the first field of each request, which is then reset. */
    void (*take_field)(void *context, struct slice name, struct slice value);
    void *context;
};

struct http2_session {
    nghttp2_session *engine;
    struct http2_snapshot *snapshot; /* in its place while the session is asleep */
    const struct http2_offline *offline;
    const struct http2_role *role;
    struct connection *connection;
    struct task writer;
    struct list streams;
    struct allowance allowance;
    struct history history;
    struct field_section block;
    uint32_t screened_bytes; /* what has yet to come of the preface, or of a frame that has been screened */
    int32_t most_credit;     /* as SETTINGS began: by how much a stream's window exceeded the initial one */
    int32_t block_stream_id; /* whose header block is unfinished, or 0 */
    uint32_t head_limit, continuations;
    uint32_t unshown_blocks; /* header blocks that have begun, less those that nghttp2 passed as valid */
    uint32_t read_count;     /* reads that brought something; it may wrap */
    uint32_t held_count;     /* streams that have not been released */
    uint32_t wide_count;     /* streams whose window has been widened */
    /* PINGs to a server, and those of them that it has read, or will, since it last sent HEADERS or DATA. */
    uint8_t unanswered_pings, recent_pings;
    bool got_settings;   /* the peer's SETTINGS have come */
    bool narrowed_table; /* they have at some time limited our HPACK table to less than the default */
    bool settings_answered, ping_answered, got_goaway;
    bool sent_goaway; /* the one that names a last stream, not the warning before it */
    bool peer_erred;  /* it broke the protocol, or flooded */
    bool over;        /* every stream is closed, and nothing more is read or written */
};

/* Has what is due framed at the end of this turn, and the role's after_write called then. */
static inline void http2_session_schedule_write(struct http2_session *session)
{
    task_defer(&session->writer);
}

/* Takes the result of a call that queues a frame. A frame lost for want of memory fails the connection. */
void http2_session_check(struct http2_session *session, int result);

/* A connection error: queues a GOAWAY, and nothing more is taken in. It may be called from within nghttp2. */
void http2_session_fail(struct http2_session *session, uint32_t code);

/* Whether another frame may go into the connection's output. */
bool http2_session_has_room(struct http2_session *session);

/* Appends to that output, and has it sent. */
void http2_session_put(struct http2_session *session, struct slice bytes);
