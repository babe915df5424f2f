/*
 * A relay is its client's codec, and uses the client's task and timer. Its state is the task's `run`:
 *
 *     run_connecting  The guards have passed it, and an attempt finds a server. Only this pins a config.
 *     run_relaying    A pump for each direction, until both have passed on their ends, or stream_timeout.
 *                     A side that is held back is not watched, so the timer also looks for its reset.
 *     run_breaking    One side has failed. The other gets what that side had sent, and then a reset.
 */
#include "tcp/relay.h"

#include <errno.h>

#include "base/budget.h"
#include "base/memory.h"
#include "client/socket_client.h"
#include "net/socket.h"
#include "proxy/access_log.h"
#include "proxy/runtime_config.h"
#include "request/error_log.h"
#include "server/hang.h"
#include "tcp/pump.h"
#include "tcp/record.h"
#include "upstream/attempt.h"
#include "upstream/attempt_health.h"

enum {
    STATUS_RELAYED = 200,
    /* A reset drops what the kernel still holds, and nothing tells when that has been delivered. */
    DELIVERY_POLL_MS = 10,
    DELIVERY_PATIENCE_MS = 2000,
    RESET_POLL_MS = 1000,
};

struct relay {
    struct connection *server; /* the attempt's, once it is connected */
    uint64_t stream_timeout_ms;
    struct pump upload, download;
    struct tcp_record record;
    struct request request;
    struct attempt attempt;
    struct config_ref *ref; /* pinned, or NULL */
    uint64_t moved_at_ms;
    uint64_t undelivered_bytes; /* while breaking */
};

static struct relay *relay_of(struct task *task)
{
    return client_of(task)->codec;
}

static void close_server(struct relay *relay, bool resets)
{
    attempt_end(&relay->attempt);
    if (resets && relay->server) {
        /* Or TLS would say that all is well. */
        connection_fail(relay->server, ECONNRESET);
        socket_reset_on_close(connection_fd(relay->server));
    }
    if (relay->attempt.connection)
        pool_put_back(relay->attempt.connection, false);
}

static void write_record(struct tcp_record *record, struct request *request, enum http_error error)
{
    request->error = error;
    if (!request->status)
        request->status = http_error_info(error)->status;
    tcp_record_finish(record, request, relay_listener(request->client));
    head_free(request->head);
}

/* Bytes that were cut short must not look whole, so an error is a reset to both sides. */
static void finish(struct relay *relay, enum http_error error)
{
    struct client *client = relay->request.client;
    bool resets = error && relay->server;

    close_server(relay, resets);
    write_record(&relay->record, &relay->request, error);
    if (relay->ref)
        config_unpin(relay->ref);
    memory_give(relay, sizeof *relay);
    (resets ? socket_client_close_reset : socket_client_close)(client);
}

static bool move_upload(struct relay *relay, struct connection *client)
{
    size_t count = pump_move(&relay->upload, client, relay->server);

    relay->request.bytes_in += count;
    counter_add(&relay->record.counters->bytes_in, count);
    return count;
}

static bool move_download(struct relay *relay, struct connection *client)
{
    size_t count = pump_move(&relay->download, relay->server, client);

    relay->request.bytes_out += count;
    counter_add(&relay->record.counters->bytes_out, count);
    return count;
}

/* Returns whether any bytes moved. */
static inline bool move_both(struct relay *relay, struct connection *client)
{
    bool moved = pump_has_work(&relay->upload, client) && move_upload(relay, client);

    return (pump_has_work(&relay->download, relay->server) && move_download(relay, client)) || moved;
}

static int failure_of(const struct connection *connection)
{
    return connection->read_error ? connection->read_error : connection->write_error;
}

/* Whether the survivor may yet take more of what the failed side has sent. */
static bool is_delivering(struct relay *relay, struct connection *failed, struct connection *survivor,
                          bool moved)
{
    if (failure_of(survivor))
        return false;

    size_t undelivered = connection_undelivered_bytes(survivor);
    if (moved || undelivered != relay->undelivered_bytes)
        relay->moved_at_ms = clock_now_ms();
    relay->undelivered_bytes = undelivered;
    return (undelivered || !failed->ended || buffer_length(&failed->input)) &&
           clock_now_ms() - relay->moved_at_ms < DELIVERY_PATIENCE_MS;
}

static void run_breaking(struct task *task)
{
    struct relay *relay = relay_of(task);
    struct connection *client = client_connection(client_of(task));
    bool client_failed = relay->request.error == HTTP_ERROR_CLIENT_GONE;
    struct connection *failed = client_failed ? client : relay->server;
    struct connection *survivor = client_failed ? relay->server : client;
    bool moved = pump_has_work(client_failed ? &relay->upload : &relay->download, failed) &&
                 (client_failed ? move_upload : move_download)(relay, client);

    /* One that writes all before it reads would otherwise take nothing. */
    connection_fill(survivor);
    buffer_clear(&survivor->input);
    if (client->write_error != ECANCELED && is_delivering(relay, failed, survivor, moved))
        client_set_timeout(client_of(task), DELIVERY_POLL_MS);
    else
        finish(relay, relay->request.error);
}

static void begin_breaking(struct relay *relay, struct connection *client)
{
    struct task *task = &relay->request.client->task;
    const struct server *server = relay->attempt.connection->pool->server;

    if (failure_of(client) == ENOMEM || failure_of(relay->server) == ENOMEM) {
        finish(relay, HTTP_ERROR_OVERLOADED);
        return;
    }
    /* In TLS 1.3 a server rejects our certificate only after the handshake. */
    if (tls_failure(relay->server))
        request_log(&relay->request, LEVEL_ERROR, "upstream %s, server %s: %s: %s", server->upstream_name,
                    server->label, http_error_info(HTTP_ERROR_TLS_PROTOCOL)->type,
                    tls_failure(relay->server));
    relay->request.error = failure_of(client) ? HTTP_ERROR_CLIENT_GONE : HTTP_ERROR_TERMINATED;
    relay->moved_at_ms = clock_now_ms();
    task->run = run_breaking;
    run_breaking(task);
}

/* It has more to say, which waits until the other side has taken what came before. */
static bool is_held_back(const struct connection *source)
{
    return source->readable && !source->ended;
}

/* Only output fails, so that what came before the reset can still be read. */
static void look_for_reset(struct connection *source)
{
    int error = is_held_back(source) ? socket_error(connection_fd(source)) : 0;

    /* EPIPE follows an end that was clean, and all before that end is owed to a reader however slow. */
    if (!error || error == EPIPE)
        return;
    source->write_error = (uint8_t)error;
    connection_flush(source);
}

static void set_timer(struct relay *relay, struct connection *client, uint64_t silence_ms)
{
    uint64_t left_ms =
        relay->stream_timeout_ms == UNLIMITED ? UNLIMITED : relay->stream_timeout_ms - silence_ms;
    bool polls = is_held_back(client) || is_held_back(relay->server);

    relay->moved_at_ms = clock_now_ms() - silence_ms;
    client_set_timeout(relay->request.client, UNLIKELY(polls) ? LESSER(left_ms, RESET_POLL_MS) : left_ms);
}

static void check_silence(struct relay *relay, struct connection *client)
{
    uint64_t silence_ms = clock_now_ms() - relay->moved_at_ms;

    /* A slow reader may be draining the kernel's buffer, which wakes nobody. */
    if (silence_ms >= relay->stream_timeout_ms)
        silence_ms = LESSER(connection_send_silence_ms(client), connection_send_silence_ms(relay->server));
    if (silence_ms >= relay->stream_timeout_ms)
        finish(relay, HTTP_ERROR_STREAM_TIMEOUT);
    else
        set_timer(relay, client, silence_ms);
}

static bool holds_output(const struct connection *connection)
{
    return connection->blocked && !connection->pipe;
}

static void run_relaying(struct task *task)
{
    struct relay *relay = relay_of(task);
    struct connection *client = client_connection(client_of(task)), *server = relay->server;
    bool moved = move_both(relay, client);

    if (UNLIKELY(client_of(task)->expired)) {
        look_for_reset(client);
        look_for_reset(server);
    }
    if (UNLIKELY(failure_of(client) || failure_of(server)))
        begin_breaking(relay, client);
    else if (UNLIKELY(relay->upload.shut && relay->download.shut) && connection_is_drained(client) &&
             connection_is_drained(server))
        finish(relay, HTTP_OK);
    else if (moved && UNLIKELY(holds_output(client) || holds_output(server)) && budget_is(BUDGET_OVERRUN))
        finish(relay, HTTP_ERROR_OVER_BUDGET);
    else if (moved)
        set_timer(relay, client, 0);
    else if (client_of(task)->expired || is_held_back(client) || is_held_back(server))
        check_silence(relay, client);
}

/* What the bytes mean is unknown, so a server that takes the connection has done its part. */
static void note_success(struct attempt *attempt)
{
    struct pool *pool = attempt->connection->pool;

    attempt_note_success(attempt);
    server_set_suspect(pool->server, false);
    hang_note_answer(pool, attempt->request->started_us);
    share_note_response(&attempt->share, attempt->upstream);
}

static void begin_relaying(struct relay *relay)
{
    struct client *client = relay->request.client;

    note_success(&relay->attempt);
    if (!tcp_record_open(&relay->record)) {
        finish(relay, HTTP_ERROR_OVERLOADED);
        return;
    }
    config_unpin(relay->ref);
    relay->ref = NULL;
    relay->request.status = STATUS_RELAYED;
    relay->request.trace.answered_us = clock_now_us();
    relay->server = &relay->attempt.connection->socket;
    relay->server->owner = &client->task;
    set_timer(relay, client_connection(client), 0);
    client->task.run = run_relaying;
    run_relaying(&client->task);
}

/* One that has sent something and closed its side may well be waiting for the answer. */
static bool has_left(struct connection *client, bool queued)
{
    if (buffer_length(&client->input) < CONNECTION_WINDOW && connection_fill(client))
        buffer_shrink(&client->input);
    return client->write_error ||
           (!buffer_length(&client->input) && (client->read_error || (queued && client->ended)));
}

static void run_connecting(struct task *task)
{
    struct relay *relay = relay_of(task);
    enum attempt_state state = attempt_advance(&relay->attempt);

    if (state == ATTEMPT_CONNECTED)
        begin_relaying(relay);
    else if (state == ATTEMPT_FAILED)
        finish(relay, relay->attempt.error);
    else if (has_left(client_connection(client_of(task)), state == ATTEMPT_QUEUED))
        finish(relay, HTTP_ERROR_CLIENT_GONE);
}

void relay_refuse(struct request *request, const struct route *route, enum http_error error)
{
    struct tcp_record record;

    tcp_record_begin(&record, route, request);
    write_record(&record, request, error);
    socket_client_close(request->client);
}

/* A route that relays has only guards, and none of those waits. */
static enum http_error admit(struct request *request, const struct route *route)
{
    enum http_error error = budget_is(BUDGET_SPENT) ? HTTP_ERROR_OVER_BUDGET : HTTP_OK;

    for (const struct filter *filter = route->chain; filter && !error; filter = filter->next)
        error = filter->methods->on_request(filter, &(struct filter_context){.request = request}).error;
    return error;
}

void relay_start(struct request *request, const struct route *route)
{
    struct client *client = request->client;
    struct config_ref *ref = relay_listener(client)->ref;
    enum http_error error = admit(request, route);
    struct relay *relay = error ? NULL : memory_take(sizeof *relay);

    if (!relay) {
        relay_refuse(request, route, error ? error : HTTP_ERROR_OVERLOADED);
        return;
    }
    *relay = (struct relay){.stream_timeout_ms = route->settings->timeouts.stream_ms,
                            .request = *request,
                            .ref = config_pin(ref)};
    relay->request.passes_tls = route->config->tls_passthrough;
    relay->request.trace =
        (struct trace){.started_us = clock_now_us(), .wanted = ref->runtime->access_log->traces};
    tcp_record_begin(&relay->record, route, &relay->request);
    attempt_init(&relay->attempt, ref->runtime->upstreams[route->config->target->section.index],
                 &relay->request, &client->task);
    /* HTTP routes may use the upstream too, and leave idle connections. */
    relay->attempt.wants_new_connection = true;
    client->codec = relay;
    client_work(client);
    client_set_timeout(client, UNLIMITED);
    client->task.run = run_connecting;
    run_connecting(&client->task);
}
