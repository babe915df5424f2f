/*
 * A socket with its input and output, for one thread. It wakes its owner when there is something to read,
 * when room that the owner asked for has come, and when writing fails. It holds buffers only while they hold
 * bytes.
 *
 * The socket stays watched for reading, so a request costs no epoll_ctl. An owner that does not read is
 * back-pressure: the watch is then dropped until it asks again.
 */
#pragma once

#include "base/buffer.h"
#include "loop/task.h"
#include "loop/watcher.h"

/* How much is read at once, and how much output may wait before writers are held back. */
enum { CONNECTION_WINDOW = 32 * 1024 };

struct transport;

struct connection {
    struct watcher watcher;
    struct task *owner;
    struct task flush;
    struct buffer input, output;
    struct transport *transport;     /* NULL for a plain socket */
    struct pipe *pipe;               /* more output, which follows the buffer's */
    uint8_t read_error, write_error; /* errno values */
    bool readable;                   /* the socket has something to say */
    bool ended;                      /* nothing more will be read; cleanly, unless read_error is set */
    bool has_sent;                   /* set by every write; the owner may clear it */
    bool owner_waits : 1;            /* for output to drain */
    bool blocked : 1;                /* until the socket is writable */
    bool connecting : 1;
    bool sealed_end : 1;
    bool held : 1; /* output waits until the transport has heard from the peer */
    /* The socket ended, but the transport never said that the data had: TLS's close_notify is missing. A body
     * that ends there is passed on as whole, but must not be stored, as anyone on the path could cut it. */
    bool ended_quietly : 1;
    bool shutting : 1; /* the sending side closes once output has drained */
};

/* Takes over a connected socket, or one from socket_connect: `connecting` stays set until that ends. */
void connection_init(struct connection *connection, int fd, struct task *owner, bool connecting);

/* Drops unsent output, and then resets, so that the peer can tell. */
void connection_close(struct connection *connection);

/* Takes over the transport. What the input holds is the first that it gets to open. */
void connection_add_transport(struct connection *connection, struct transport *transport);

/* Before a close that is no failure: has the transport say so, if that can be sent at once. */
void connection_seal_end(struct connection *connection);

/* To move an idle connection to another thread: leave this loop, and then join the other. */
void connection_leave_loop(struct connection *connection);
void connection_join_loop(struct connection *connection, struct task *owner);

/* As if the peer had reset it. Wakes the owner. */
void connection_fail(struct connection *connection, int error);

/* Reads at most once a turn. False if `input` did not grow; unless `ended`, the owner is woken later. */
bool connection_fill(struct connection *connection);

/* How much more may be appended to `output`. After a 0 the owner is woken when that changes. */
size_t connection_room(struct connection *connection);

/* Has what was appended to `output` written at the end of this turn. */
static inline void connection_send(struct connection *connection)
{
    task_defer(&connection->flush);
}

/* Writes at once what the kernel has room for. */
void connection_flush(struct connection *connection);

/* Likewise, for a few bytes on a new connection. It fails if they do not all leave. */
void connection_send_now(struct connection *connection);

/* Closes the sending side after the output. */
void connection_shut(struct connection *connection);

/* Whether all output has left or failed. After a false the owner is woken when that changes. */
bool connection_is_drained(struct connection *connection);

enum splice_result { SPLICE_MOVED, SPLICE_WAIT_SOURCE, SPLICE_WAIT_SINK, SPLICE_UNAVAILABLE };

/* Moves up to `*count` bytes past the buffers, and sets it: through a pipe, or straight into the sink's
 * transport. Where that is unavailable, read and write. */
enum splice_result connection_splice(struct connection *sink, struct connection *source, uint64_t *count);

/* Whether a read can go past the input buffer: there is no transport, and nothing read is waiting. */
static inline bool connection_is_bare(const struct connection *connection)
{
    return !connection->transport && !buffer_length(&connection->input) && !connection->ended;
}

/* For a bare one: as connection_fill, into the caller's memory. Returns the count. */
size_t connection_read_into(struct connection *connection, char *room, size_t size);

/* As a splice from a file, whose pages must be in memory. Unavailable at its end, and with a transport. */
enum splice_result connection_send_file(struct connection *sink, int fd, uint64_t offset, uint64_t *count);

/* Writes the output and then the data in one call, without copying, and shortens `data` to what has left. If
 * that is nothing, the owner is woken when there is room. False where it is unavailable. */
bool connection_send_from(struct connection *sink, struct slice *data);

static inline int connection_fd(const struct connection *connection)
{
    return watcher_fd(&connection->watcher);
}

/* For how long output has not moved, or UNLIMITED if unknown. A slow reader seldom wakes a writer. */
uint64_t connection_send_silence_ms(const struct connection *connection);

/* Output that the peer has not acknowledged, here and in the kernel. */
size_t connection_undelivered_bytes(const struct connection *connection);
