/*
 * A client's connection carries one request at a time. The client's task and `codec` tell the state:
 *
 *     waiting       No byte of a request has come, so there is no stream. A timeout or a close ends it.
 *     reading head  The first byte has made a stream. A head that is malformed, late or over the budget
 *                   goes on like a whole one, as a stream that has failed, so that it gets its answer.
 *     serving       The stream's holder reads the body, sends the response and keeps the time. A client
 *                   that is held back is not watched, so its own timer looks for its reset.
 *
 * The stream's release leads back to waiting if the response was whole and the connection is kept alive.
 * Otherwise it closes: with a reset if the connection broke or a cut response could pass for a whole one,
 * lingering if the client may still be sending, and else as soon as the output has left.
 */
#include "http1/serve.h"

#include <errno.h>

#include "base/budget.h"
#include "client/socket_client.h"
#include "http1/body.h"
#include "http1/writer.h"
#include "net/socket.h"

/* A request that is answered from memory takes about as long as copying that many bytes. */
enum { REQUEST_COST = 8 * 1024 };

enum { RESET_POLL_MS = 1000 };

static struct client *client_behind(const struct stream *stream)
{
    return &CONTAINER_OF(stream->connection, struct socket_client, connection)->client;
}

/* It has more to say, or has had its last word, behind input that nobody has taken. */
static bool is_held_back(const struct connection *connection)
{
    return buffer_length(&connection->input) && (connection->readable || connection->read_error);
}

/* Each peek puts the look off, so a holder that is still taking input gets all that came before a reset. */
static void schedule_reset_poll(struct stream *stream)
{
    if (UNLIKELY(is_held_back(stream->connection)))
        client_set_timeout(client_behind(stream), RESET_POLL_MS);
}

/* Reading on is the only way to learn that the client has left. A pipelined request waits in the input. */
static enum stream_event watch_client(struct stream *stream, struct stream_item *item)
{
    struct connection *connection = stream->connection;

    if (buffer_length(&connection->input) < CONNECTION_WINDOW)
        connection_fill(connection);
    buffer_shrink(&connection->input);
    if (connection->read_error)
        return stream_failure(item, HTTP_ERROR_CLIENT_GONE);
    schedule_reset_poll(stream);
    item->hung_up = connection->ended && buffer_length(&connection->input) <= sizeof "\r\n" - 1;
    return STREAM_WAIT;
}

/* It reads a little ahead, so that a client's reset shows even while its request waits unconsumed. */
static enum stream_event peek_body(struct http1_stream *self, struct stream_item *item)
{
    struct connection *connection = self->stream.connection;

    if (connection->readable && buffer_length(&connection->input) < CONNECTION_WINDOW)
        item->progress = connection_fill(connection);
    if (connection->read_error == ECONNRESET && !self->tunnel)
        return stream_failure(item, HTTP_ERROR_CLIENT_GONE);
    schedule_reset_poll(&self->stream);
    return http1_peek_body(self, item);
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct http1_stream *self = http1_stream_of(stream);

    if (UNLIKELY(stream->connection->write_error || self->parser.error)) {
        item->head = self->parser.head;
        return stream_failure(item,
                              stream->connection->write_error ? HTTP_ERROR_CLIENT_GONE : self->parser.error);
    }
    switch ((enum http1_reading)self->reading) {
    case READING_HEAD: item->head = self->parser.head; return STREAM_HEAD;
    case READING_BODY: return peek_body(self, item);
    case READING_DONE: return watch_client(stream, item);
    }
    UNREACHABLE();
}

static void consume(struct stream *stream, size_t count)
{
    struct http1_stream *self = http1_stream_of(stream);

    if (self->reading == READING_HEAD)
        self->reading = READING_BODY;
    else
        http1_consume(self, count);
}

/* Whether the start of the next request is known, even if this one's body was not wanted. */
static bool request_has_arrived(const struct http1_stream *self)
{
    const struct http1_parser *parser = &self->parser;

    return !parser->error && (parser->state == HTTP1_COMPLETE ||
                              (parser->state == HTTP1_COUNTED_BODY &&
                               parser->remaining <= buffer_length(&self->stream.connection->input)));
}

static enum http1_sending choose_sending(const struct head *request, const struct head *response)
{
    if ((request && request->method_id == METHOD_HEAD) || response->body_length == BODY_NONE)
        return SENDING_NOTHING;
    if (response->body_length >= 0)
        return SENDING_COUNTED;
    return request && request->version == HTTP_1_1 ? SENDING_CHUNKS : SENDING_UNTIL_CLOSE;
}

static void write_final_head(struct http1_stream *self, const struct head *response)
{
    const struct client *client = client_behind(&self->stream);
    const struct head *request = self->parser.head;
    struct slice option = SLICE("close");

    self->sending = (uint8_t)choose_sending(request, response);
    self->unsent = (uint64_t)GREATER(response->body_length, 0);
    self->keep_alive = request && self->parser.keep_alive &&
                       (request_has_arrived(self) || response->reads_on) && !response->closes &&
                       self->sending != SENDING_UNTIL_CLOSE && !client->listener->closing &&
                       client->requests < client->listener->limits.max_requests;
    if (self->keep_alive)
        option = request->version == HTTP_1_0 ? SLICE("keep-alive") : SLICE("");
    http1_write_response(&self->stream.connection->output, response, self->sending == SENDING_CHUNKS, option);
}

static bool send_head(struct stream *stream, struct head *response)
{
    struct http1_stream *self = http1_stream_of(stream);

    if (response->status < 200 && self->parser.head->version == HTTP_1_0)
        return true;
    if (!connection_room(stream->connection))
        return false;
    if (response->status >= 200)
        write_final_head(self, response);
    else
        http1_write_response(&stream->connection->output, response, false, SLICE(""));
    if (response->tunnel)
        http1_become_tunnel(self);
    connection_send(stream->connection);
    return true;
}

/* One read may hold a thousand requests, each of which would wake the next within the turn. */
static void go_on_with_pipeline(struct client *client)
{
    task_spend(REQUEST_COST);
    (task_budget(WORK_BRIEF) ? task_wake : task_line_up)(&client->task);
}

static void await_next_request(struct client *client)
{
    struct connection *connection = client_connection(client);

    client->task.run = http1_serve;
    client_rest(client);
    if (buffer_length(&connection->input))
        go_on_with_pipeline(client);
    else if (connection->readable || connection->ended)
        task_wake(&client->task);
}

/* Closing a socket with unread input resets it, which can destroy a response that is yet to be read. */
static bool may_send_more(const struct http1_stream *self)
{
    const struct connection *connection = self->stream.connection;

    if (connection->ended)
        return false;
    return self->parser.keep_alive || self->parser.error || self->reading != READING_DONE ||
           buffer_length(&connection->input) || connection->readable;
}

static void release(struct stream *stream, enum http_error why)
{
    struct http1_stream *self = http1_stream_of(stream);
    struct client *client = client_behind(stream);
    struct connection *connection = stream->connection;

    http1_send_last_words(self);
    client->codec = NULL;
    connection->owner = &client->task;
    if (connection->write_error || connection->read_error || http_error_drops_output(why) ||
        self->sending == SENDING_UNTIL_CLOSE) {
        socket_client_close_reset(client);
    } else if (self->sending == SENDING_DONE && self->keep_alive && request_has_arrived(self)) {
        if (self->parser.remaining)
            buffer_consume(&connection->input, self->parser.remaining);
        await_next_request(client);
    } else if (may_send_more(self) && !(client->evicted && request_has_arrived(self))) {
        socket_client_close_lingering(client);
    } else {
        socket_client_close_drained(client);
    }
    http1_stream_free(self);
}

static const struct stream_methods methods = {
    .peek = peek,
    .consume = consume,
    .send_head = send_head,
    .send_data = http1_send_data,
    .send_end = http1_send_end,
    .release = release,
    .direct_io = http1_direct_io,
};

/* The stream's owner keeps time now. The client's timer runs on, because moving it later is free. */
static void wait_for_release(struct task *task)
{
    struct client *client = client_of(task);
    struct connection *connection = client_connection(client);

    if (!client->expired || !is_held_back(connection))
        return;

    int error = connection->read_error ? connection->read_error : socket_error(connection_fd(connection));
    /* EPIPE follows an end that was clean, and all before that end is owed to a reader however slow. */
    if (error && error != EPIPE)
        connection_fail(connection, error);
    else
        client_set_timeout(client, RESET_POLL_MS);
}

static void begin_request(struct client *client, struct http1_stream *self)
{
    client_work(client);
    client->requests += client->requests < UINT32_MAX;
    client->task.run = wait_for_release;

    struct task *owner = client->listener->serve(client, &self->stream);
    if (owner)
        self->stream.owner = self->stream.connection->owner = owner;
    else
        release(&self->stream, HTTP_ERROR_OVERLOADED);
}

/* The stream is made at a request's first byte, so an idle client has none. */
static enum http1_result parse_input(struct client *client)
{
    struct connection *connection = client_connection(client);
    struct http1_stream *self = client->codec;

    if (!self) {
        const struct listener_limits *limits = &client->listener->limits;
        http1_skip_empty_lines(&connection->input, limits->allow_bare_lf);
        if (!buffer_length(&connection->input))
            return HTTP1_MORE;
        client->codec = self =
            http1_stream_create(&methods, connection, HTTP1_REQUEST, limits->max_header_size);
        if (!self)
            return HTTP1_FAILED;
        self->parser.bare_lf = limits->allow_bare_lf;
    }
    return http1_parse_head(&self->parser, &connection->input);
}

static void wait_for_head(struct client *client, struct http1_stream *self)
{
    if (client->state == CLIENT_IDLE)
        client_expect(client);
    buffer_shrink(&client_connection(client)->input);
    if (!client->expired && !budget_is(BUDGET_TIGHT))
        return;
    self->parser.error = client->expired ? HTTP_ERROR_HEAD_TIMEOUT : HTTP_ERROR_OVER_BUDGET;
    /* Now, or it would count against the whole requests of this turn. */
    buffer_clear(&client_connection(client)->input);
    begin_request(client, self);
}

void http1_serve(struct task *task)
{
    struct client *client = client_of(task);
    struct connection *connection = client_connection(client);
    enum http1_result result;

    while ((result = parse_input(client)) == HTTP1_MORE && connection_fill(connection))
        continue;

    struct http1_stream *self = client->codec;
    bool gone = connection->ended || connection->write_error;
    if (self && result != HTTP1_MORE)
        begin_request(client, self);
    else if (self && gone)
        release(&self->stream, HTTP_ERROR_CLIENT_GONE);
    else if (self)
        wait_for_head(client, self);
    else if (gone || client->expired || result == HTTP1_FAILED)
        socket_client_close_drained(client);
}
