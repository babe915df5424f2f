/*
 * A connection may start out connecting, until the socket is first writable. Its two directions are then
 * independent, unless connection_fail ends both. Input is:
 *
 *     watched   Waiting for the socket.
 *     readable  The owner has been woken, and its one read leads back to watched. If the socket is reported
 *               again before that read, the watch is dropped until it comes.
 *     ended     By the peer's close, the transport's, or `read_error`. What the buffer holds is still good.
 *
 * Output is:
 *
 *     flowing   What was appended leaves at the end of the turn: the buffer, sealed by any transport, and
 *               then the pipe.
 *     blocked   The kernel took only a part. It flows again when the socket is writable.
 *     held      The transport seals nothing until the peer has answered it, which takes the owner's reads.
 *     shutting  As those three, and the sending side closes after the last byte.
 *     failed    `write_error` is set, and all output is dropped.
 */
#include "net/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "net/pipe.h"
#include "net/socket.h"
#include "net/transport.h"

/* A read goes into what is left of the input buffer if that is at least this much. */
enum { USEFUL_ROOM = 1024 };

/* Seven of TLS's records. With what sealing adds, that is the largest block that a thread keeps for reuse. */
enum { MOST_SEALED_AT_ONCE = 112 * 1024, SEALING_ADDS_AT_MOST = 1024 };

static void watch(struct connection *connection, int event, bool wanted)
{
    int events = watcher_events(&connection->watcher);

    watcher_set(&connection->watcher, wanted ? events | event : events & ~event);
}

static size_t unsent_bytes(const struct connection *connection)
{
    return buffer_length(&connection->output) +
           (connection->transport ? buffer_length(&connection->transport->sealed) : 0);
}

static void end_input(struct connection *connection, int error)
{
    /* A failure is reported once, to whichever call comes first, and then reading looks like a clean end.
     * EPIPE follows an end that was clean. */
    if (!error && connection->write_error != EPIPE)
        error = connection->write_error;
    connection->ended = true;
    connection->read_error = (uint8_t)error;
    watch(connection, WATCH_READ, false);
    if (connection->held)
        connection_send(connection);
}

static void end_output(struct connection *connection, int error)
{
    connection->write_error = (uint8_t)error;
    connection->blocked = connection->held = false;
    buffer_clear(&connection->output);
    if (connection->transport)
        buffer_clear(&connection->transport->sealed);
    pipe_give(connection->pipe);
    connection->pipe = NULL;
    watch(connection, WATCH_WRITE, false);
    task_wake(connection->owner);
}

void connection_fail(struct connection *connection, int error)
{
    connection->connecting = false;
    end_input(connection, error);
    end_output(connection, error);
}

/* Each of these returns 0 once its part of the output is gone, or else an errno value. */
static int write_buffer(struct connection *connection, struct buffer *buffer)
{
    struct slice bytes = buffer_slice(buffer);

    if (UNLIKELY(buffer->failed))
        return ENOMEM;
    if (!bytes.length)
        return 0;

    int more = connection->pipe || (connection->shutting && !connection->held) ? MSG_MORE : 0;
    ssize_t count = send(connection_fd(connection), bytes.data, bytes.length, MSG_NOSIGNAL | more);
    if (count < 0)
        return errno;
    connection->has_sent = true;
    buffer_consume(buffer, (size_t)count);
    return (size_t)count < bytes.length ? EAGAIN : 0;
}

static enum seal_result seal_output(struct connection *connection)
{
    struct transport *transport = connection->transport;
    struct slice data = buffer_slice(&connection->output);
    enum seal_result result = data.length ? transport->methods->seal(transport, data) : SEAL_DONE;

    if (result != SEAL_DONE)
        return result;
    buffer_clear(&connection->output);
    if (!connection->shutting || connection->sealed_end)
        return SEAL_DONE;
    connection->sealed_end = transport->methods->seal(transport, NO_SLICE) != SEAL_HELD;
    return connection->sealed_end ? SEAL_DONE : SEAL_HELD;
}

static int write_sealed(struct connection *connection)
{
    struct buffer *sealed = &connection->transport->sealed;

    if (connection->output.failed)
        return ENOMEM;

    enum seal_result result = seal_output(connection);
    if (result == SEAL_BROKEN)
        return sealed->failed ? ENOMEM : EPROTO;
    connection->held = result == SEAL_HELD;
    return connection->held && connection->ended ? EPIPE : write_buffer(connection, sealed);
}

static int write_pipe(struct connection *connection)
{
    struct pipe *pipe = connection->pipe;
    ssize_t count =
        splice(pipe->read_fd, NULL, connection_fd(connection), NULL, pipe->length, SPLICE_F_NONBLOCK);

    if (count < 0)
        return errno;
    connection->has_sent = true;
    pipe->length -= (size_t)count;
    if (pipe->length)
        return EAGAIN;
    pipe_give(pipe);
    connection->pipe = NULL;
    return 0;
}

void connection_flush(struct connection *connection)
{
    if (connection->blocked)
        return;

    int error = connection->write_error;
    if (!error)
        error =
            connection->transport ? write_sealed(connection) : write_buffer(connection, &connection->output);
    if (!error && connection->pipe)
        error = write_pipe(connection);
    if (error && error != EAGAIN) {
        end_output(connection, error);
        return;
    }
    if (!error && connection->shutting && !connection->held) {
        connection->shutting = false;
        shutdown(connection_fd(connection), SHUT_WR);
    }
    connection->blocked = error == EAGAIN;
    watch(connection, WATCH_WRITE, connection->blocked);
    if (connection->owner_waits && !connection->blocked && !connection->held) {
        connection->owner_waits = false;
        task_wake(connection->owner);
    }
}

static void run_flush(struct task *task)
{
    connection_flush(CONTAINER_OF(task, struct connection, flush));
}

void connection_send_now(struct connection *connection)
{
    connection_flush(connection);
    if (connection->blocked)
        connection_fail(connection, ENOBUFS);
}

static void finish_connecting(struct connection *connection)
{
    int error = socket_error(connection_fd(connection));

    if (error) {
        connection_fail(connection, error);
        return;
    }
    connection->connecting = false;
    task_wake(connection->owner);
}

static void on_ready(struct watcher *watcher, int events)
{
    struct connection *connection = CONTAINER_OF(watcher, struct connection, watcher);

    /* libev stops the watcher of a descriptor that epoll refuses. */
    if (UNLIKELY(events & WATCH_FAILED)) {
        connection_fail(connection, ENOMEM);
        return;
    }
    if (events & WATCH_WRITE) {
        connection->blocked = false;
        task_defer(&connection->flush);
        if (connection->connecting)
            finish_connecting(connection);
    }
    if (!(events & WATCH_READ))
        return;
    if (connection->readable) {
        watch(connection, WATCH_READ, false);
        return;
    }
    connection->readable = true;
    task_wake(connection->owner);
}

void connection_init(struct connection *connection, int fd, struct task *owner, bool connecting)
{
    *connection = (struct connection){
        .owner = owner, .flush.run = run_flush, .connecting = connecting, .blocked = connecting};
    watcher_init(&connection->watcher, fd, on_ready);
    watcher_set(&connection->watcher, WATCH_READ | (connecting ? WATCH_WRITE : 0));
}

void connection_close(struct connection *connection)
{
    if (unsent_bytes(connection) || connection->pipe)
        socket_reset_on_close(connection_fd(connection));
    watcher_set(&connection->watcher, 0);
    close(connection_fd(connection));
    task_cancel(&connection->flush);
    buffer_clear(&connection->input);
    buffer_clear(&connection->output);
    pipe_give(connection->pipe);
    if (connection->transport)
        connection->transport->methods->destroy(connection->transport);
}

void connection_seal_end(struct connection *connection)
{
    struct transport *transport = connection->transport;

    if (!transport || unsent_bytes(connection) || connection->write_error || connection->read_error ||
        connection->sealed_end)
        return;
    transport->methods->seal(transport, NO_SLICE);
    write_buffer(connection, &transport->sealed);
    buffer_clear(&transport->sealed);
}

void connection_leave_loop(struct connection *connection)
{
    watcher_set(&connection->watcher, 0);
    task_cancel(&connection->flush);
}

void connection_join_loop(struct connection *connection, struct task *owner)
{
    connection->owner = owner;
    /* Nobody has watched it on the way. */
    connection->readable = true;
    watcher_init(&connection->watcher, connection_fd(connection), on_ready);
    watcher_set(&connection->watcher, WATCH_READ);
    /* The transport may have been about to answer the peer. */
    if (unsent_bytes(connection)) {
        connection->blocked = false;
        connection_send(connection);
    }
}

/* Uses up this turn's read. If more is waiting, the level-triggered watch says so in the next. */
static bool begin_read(struct connection *connection)
{
    if (!connection->readable || connection->ended)
        return false;
    connection->readable = false;
    watch(connection, WATCH_READ, true);
    return true;
}

static bool finish_read(struct connection *connection, ssize_t count)
{
    if (count == 0 || (count < 0 && errno != EAGAIN))
        end_input(connection, count == 0 ? 0 : errno);
    return count > 0;
}

static bool receive(struct connection *connection, struct buffer *input)
{
    char *end = buffer_reserve(input, buffer_room(input) >= USEFUL_ROOM ? USEFUL_ROOM : CONNECTION_WINDOW);

    if (!end) {
        end_input(connection, ENOMEM);
        return false;
    }
    ssize_t count = recv(connection_fd(connection), end, buffer_room(input), 0);
    if (!finish_read(connection, count)) {
        buffer_consume(input, 0);
        return false;
    }
    buffer_commit(input, (size_t)count);
    return true;
}

size_t connection_read_into(struct connection *connection, char *room, size_t size)
{
    if (!begin_read(connection))
        return 0;

    ssize_t count = recv(connection_fd(connection), room, size, 0);
    return finish_read(connection, count) ? (size_t)count : 0;
}

/* Empties `received`, and returns whether the input grew. */
static bool open_received(struct connection *connection, struct buffer *received)
{
    struct transport *transport = connection->transport;
    struct buffer *input = &connection->input;
    size_t before = buffer_length(input);
    enum transport_state state = transport->methods->open(transport, buffer_slice(received), input);

    buffer_clear(received);
    buffer_consume(input, 0);
    if (state == TRANSPORT_ENDED)
        end_input(connection, 0);
    else if (state == TRANSPORT_BROKEN)
        end_input(connection, input->failed || transport->sealed.failed ? ENOMEM : EPROTO);
    if (buffer_length(&transport->sealed) || connection->held)
        connection_send(connection);
    return buffer_length(input) > before;
}

void connection_add_transport(struct connection *connection, struct transport *transport)
{
    struct buffer received = connection->input;

    connection->transport = transport;
    connection->input = (struct buffer){0};
    if (buffer_length(&received))
        open_received(connection, &received);
    connection_send(connection);
}

bool connection_fill(struct connection *connection)
{
    struct buffer received = {0};

    if (!begin_read(connection))
        return false;
    if (!connection->transport)
        return receive(connection, &connection->input);
    if (!receive(connection, &received) && (!connection->ended || connection->read_error))
        return false;
    connection->ended_quietly = connection->ended;
    return open_received(connection, &received);
}

size_t connection_room(struct connection *connection)
{
    if (unsent_bytes(connection) < CONNECTION_WINDOW && !connection->pipe && !connection->write_error)
        return CONNECTION_WINDOW;
    connection->owner_waits = true;
    return 0;
}

void connection_shut(struct connection *connection)
{
    connection->shutting = true;
    connection_send(connection);
}

bool connection_is_drained(struct connection *connection)
{
    if (connection->write_error || (!unsent_bytes(connection) && !connection->pipe && !connection->shutting))
        return true;
    connection->owner_waits = true;
    return false;
}

/* Behind the output, but not copied into it unless the transport must wait. */
static void send_sealed(struct connection *sink, struct slice data)
{
    struct transport *transport = sink->transport;

    buffer_reserve(&transport->sealed, buffer_length(&sink->output) + data.length + SEALING_ADDS_AT_MOST);

    enum seal_result result = sink->output.failed ? SEAL_BROKEN : seal_output(sink);
    switch (result == SEAL_DONE ? transport->methods->seal(transport, data) : result) {
    case SEAL_DONE: break;
    case SEAL_HELD: buffer_append(&sink->output, data); break;
    case SEAL_BROKEN:
        end_output(sink, sink->output.failed || transport->sealed.failed ? ENOMEM : EPROTO);
        return;
    }
    connection_flush(sink);
}

/* It reads more than a window only where the kernel will take it, so a slow reader holds little more. */
static enum splice_result splice_sealed(struct connection *sink, struct connection *source, uint64_t *count)
{
    size_t size = LESSER(*count, (size_t)MOST_SEALED_AT_ONCE);
    struct buffer plain = {0};

    if (size > CONNECTION_WINDOW) {
        size_t taken = socket_send_room(connection_fd(sink));
        size = LESSER(size, GREATER(taken, (size_t)CONNECTION_WINDOW));
    }

    char *room = buffer_reserve(&plain, size);
    if (room && (*count = connection_read_into(source, room, size)))
        send_sealed(sink, (struct slice){room, *count});
    buffer_clear(&plain);
    return room && *count ? SPLICE_MOVED : SPLICE_UNAVAILABLE;
}

enum splice_result connection_splice(struct connection *sink, struct connection *source, uint64_t *count)
{
    if (!connection_is_bare(source) || sink->held || sink->write_error)
        return SPLICE_UNAVAILABLE;
    if (sink->pipe || sink->blocked) {
        sink->owner_waits = true;
        return SPLICE_WAIT_SINK;
    }
    if (!source->readable)
        return SPLICE_WAIT_SOURCE;
    if (sink->transport)
        return splice_sealed(sink, source, count);

    struct pipe *pipe = pipe_take();
    if (!pipe)
        return SPLICE_UNAVAILABLE;
    begin_read(source);
    ssize_t moved = splice(connection_fd(source), NULL, pipe->write_fd, NULL, LESSER(*count, INT32_MAX),
                           SPLICE_F_NONBLOCK);
    if (moved <= 0) {
        /* A splice stops for good at TCP's urgent mark, which only a read steps over. */
        source->readable = true;
        if (moved < 0 && errno != EAGAIN)
            end_input(source, errno);
        pipe_give(pipe);
        return SPLICE_UNAVAILABLE;
    }
    *count = pipe->length = (size_t)moved;
    sink->pipe = pipe;
    /* Writing now, not at the end of the turn, frees the pipe for the next connection. */
    connection_flush(sink);
    return SPLICE_MOVED;
}

static void wait_until_writable(struct connection *sink)
{
    sink->blocked = sink->owner_waits = true;
    watch(sink, WATCH_WRITE, true);
}

enum splice_result connection_send_file(struct connection *sink, int fd, uint64_t offset, uint64_t *count)
{
    off_t position = (off_t)offset;

    if (buffer_length(&sink->output))
        connection_flush(sink);
    if (sink->transport || sink->write_error)
        return SPLICE_UNAVAILABLE;
    if (sink->pipe || sink->blocked) {
        sink->owner_waits = true;
        return SPLICE_WAIT_SINK;
    }

    ssize_t moved = sendfile(connection_fd(sink), fd, &position, *count);
    if (moved > 0) {
        sink->has_sent = true;
        *count = (uint64_t)moved;
        return SPLICE_MOVED;
    }
    /* Copying shows whether the file or the socket is at fault. */
    if (moved == 0 || errno != EAGAIN)
        return SPLICE_UNAVAILABLE;
    wait_until_writable(sink);
    return SPLICE_WAIT_SINK;
}

bool connection_send_from(struct connection *sink, struct slice *data)
{
    struct slice output = buffer_slice(&sink->output);
    struct iovec parts[] = {{(void *)output.data, output.length}, {(void *)data->data, data->length}};

    if (sink->transport || sink->write_error || sink->output.failed || sink->pipe)
        return false;
    if (sink->blocked) {
        sink->owner_waits = true;
        data->length = 0;
        return true;
    }

    ssize_t count =
        sendmsg(connection_fd(sink), &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) {
        end_output(sink, errno);
        return false;
    }
    size_t sent = (size_t)GREATER(count, 0), of_output = LESSER(sent, output.length);
    sink->has_sent |= sent > 0;
    buffer_consume(&sink->output, of_output);
    if (sent - of_output < data->length)
        wait_until_writable(sink);
    data->length = sent - of_output;
    return true;
}

uint64_t connection_send_silence_ms(const struct connection *connection)
{
    return socket_send_silence_ms(connection_fd(connection));
}

size_t connection_undelivered_bytes(const struct connection *connection)
{
    return unsent_bytes(connection) + (connection->pipe ? connection->pipe->length : 0) +
           socket_undelivered_bytes(connection_fd(connection));
}
