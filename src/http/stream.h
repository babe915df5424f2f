/*
 * One request and its response, seen from one side. A client's stream yields the request and takes the
 * response; an answering stream (an upstream, a fixed answer) takes the request and yields the response. All
 * on one thread.
 *
 * The holder calls the stream; the stream only ever wakes the holder's task, so no call frees its caller. A
 * stream lives until its one release, even if its socket has died.
 */
#pragma once

#include "http/encoding.h"
#include "http/error.h"
#include "http/flaw.h"
#include "http/head.h"

struct connection;
struct task;

/* A message is interim heads, a head, data, and an end. In a tunnel both directions are data and an end. */
enum stream_event {
    STREAM_WAIT, /* the owner is woken when there may be more */
    STREAM_HEAD,
    STREAM_DATA,
    STREAM_END,
    STREAM_FAILED, /* final; it may also follow the end */
};

/* The caller zeroes it, and peek fills in what belongs to the event. */
struct stream_item {
    /* Of a HEAD: lives until the release, or an interim one until it is consumed. Of an END: trailers, or
     * NULL. Of a client's FAILED: as much of the request's head as could be read, or NULL. */
    struct head *head;
    /* Of DATA: not empty. Of a server's FAILED: the text at fault, if any. Valid until the next call on this
     * stream. */
    struct slice data;
    enum http_error error;
    bool progress; /* bytes arrived, even if they made no event */
    bool hung_up;  /* of a WAIT after the end: the peer has closed its sending side, and may be gone */
    bool paused;   /* of a WAIT: there is data, which the stream itself holds back for a while */
};

/* A body in a file. Whoever sends some advances `offset` and counts `ready` down. */
struct stream_file {
    int fd;
    uint64_t offset;
    uint64_t ready; /* bytes from the offset on that are in the page cache */
    bool wanted;    /* set before a peek, it asks for more of those in place of DATA */
};

/* The rest of a body of known length, as plain bytes on a socket or in a file. Whoever moves some counts
 * `*remaining` down. */
struct stream_direct_io {
    struct connection *connection;
    uint64_t *remaining;
    struct stream_file *file; /* in the connection's place, and only of a body that is being read */
};

struct stream;

struct upstream;

struct stream_methods {
    /* The next event, again and again until it is consumed. Not consuming is back-pressure. */
    enum stream_event (*peek)(struct stream *stream, struct stream_item *item);
    /* Consumes the HEAD or END just seen, or `count` bytes of the DATA. */
    void (*consume)(struct stream *stream, size_t count);

    /* False, or a short count, means wait; a failure shows in peek. A request's head outlives the stream it
     * is sent to. */
    bool (*send_head)(struct stream *stream, struct head *head);
    size_t (*send_data)(struct stream *stream, struct slice data);
    bool (*send_end)(struct stream *stream, const struct head *trailers);

    /* A message that was begun and not ended is cut so that the peer can tell. `why` is the failure that
     * made the holder give up. With HTTP_OK it has all that it wants, which need not be all there is. */
    void (*release)(struct stream *stream, enum http_error why);

    /* Optional. False where the body cannot go past the stream at the moment. */
    bool (*direct_io)(struct stream *stream, bool sending, struct stream_direct_io *direct_io);

    /*
     * Optional, both or neither, in place of send_data. The first gives room in the stream's own memory for
     * up to `*count` bytes of the body, and sets that; NULL means wait if that is 0, and else to use
     * send_data. The second follows at once, and says how many have been written there.
     */
    char *(*reserve)(struct stream *stream, size_t *count);
    void (*commit)(struct stream *stream, size_t count);

    /* Optional, before the final head. The config is about to go, and `upstream`, if any, is the route's in
     * the next one. False, having changed nothing, if the stream needs more of the old config than that. */
    bool (*migrate)(struct stream *stream, const struct upstream *upstream);

    /* Optional, while the final head shows. Has the stream itself yield its body in that coding, and sets the
     * `body_length` of that. False, having changed nothing, if it cannot. */
    bool (*encode)(struct stream *stream, enum encoding encoding, int64_t *body_length);
};

struct stream {
    const struct stream_methods *methods;
    struct task *owner;
    struct connection *connection; /* if it has one to itself */
    bool preparing;                /* it is finding a server, under timeouts of its own */
    bool queued;                   /* and waits its turn, which a client that may be gone should not hold */
    bool remote;                   /* a server is kept busy until the response has been read */
    uint8_t flaw;                  /* an enum flaw: what has been mended in the response so far */
    bool patient;                  /* its holder waits to send, under a send_timeout of its own */
};

static inline bool stream_migrate(struct stream *stream, const struct upstream *upstream)
{
    return stream->methods->migrate && stream->methods->migrate(stream, upstream);
}

static inline bool stream_encode(struct stream *stream, enum encoding encoding, int64_t *body_length)
{
    return stream->methods->encode && stream->methods->encode(stream, encoding, body_length);
}

static inline enum stream_event stream_peek(struct stream *stream, struct stream_item *item)
{
    return stream->methods->peek(stream, item);
}

static inline void stream_consume(struct stream *stream, size_t count)
{
    stream->methods->consume(stream, count);
}

static inline bool stream_send_head(struct stream *stream, struct head *head)
{
    return stream->methods->send_head(stream, head);
}

static inline size_t stream_send_data(struct stream *stream, struct slice data)
{
    return stream->methods->send_data(stream, data);
}

static inline bool stream_send_end(struct stream *stream, const struct head *trailers)
{
    return stream->methods->send_end(stream, trailers);
}

static inline void stream_release(struct stream *stream, enum http_error why)
{
    stream->methods->release(stream, why);
}

static inline bool stream_direct_io(struct stream *stream, bool sending, struct stream_direct_io *direct_io)
{
    return stream->methods->direct_io && stream->methods->direct_io(stream, sending, direct_io);
}

/* For a peek to return. */
static inline enum stream_event stream_failure(struct stream_item *item, enum http_error error)
{
    item->error = error;
    return STREAM_FAILED;
}

/* Shows the holder of a stream that stands for another what that one is doing. */
static inline void stream_mirror(struct stream *stream, const struct stream *inner)
{
    stream->connection = inner->connection;
    stream->preparing = inner->preparing;
    stream->queued = inner->queued;
    stream->remote = inner->remote;
    stream->flaw = inner->flaw;
}

/* The sending methods of an answer that has no use for the request. */
static inline bool stream_ignore_head(struct stream *stream, struct head *head)
{
    (void)stream, (void)head;
    return true;
}

static inline size_t stream_ignore_data(struct stream *stream, struct slice data)
{
    (void)stream;
    return data.length;
}

static inline bool stream_ignore_end(struct stream *stream, const struct head *trailers)
{
    (void)stream, (void)trailers;
    return true;
}
