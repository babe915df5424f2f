/*
 * A client's socket from adoption to close. A close that must not lose output goes through up to two states:
 * draining, until the output has left, and lingering, which reads input away so that the kernel does not
 * answer it with a reset that would overtake the response.
 */
#include "client/socket_client.h"

#include <errno.h>

#include "base/budget.h"
#include "base/memory.h"
#include "client/pace.h"
#include "net/socket.h"
#include "tls/peer.h"

enum { LINGER_MS = 5000 };

_Static_assert(sizeof(struct socket_client) <= 280, "an idle client stays within its size class");

/* max_connections is what bounds these, so they are kept out of the budget. */
static int64_t own_bytes(void)
{
    return (int64_t)memory_round(sizeof(struct socket_client));
}

bool socket_client_adopt(struct listener *listener, int fd, struct ip ip, void (*run)(struct task *))
{
    struct socket_client *self = memory_take(sizeof *self);

    if (!self)
        return false;
    budget_charge(-own_bytes());
    client_begin(&self->client, listener, ip, run);
    connection_init(&self->connection, fd, &self->client.task, false);
    /* The request is usually there already. */
    self->connection.readable = true;
    return true;
}

static struct ends ends_of(const struct client *client)
{
    int fd = connection_fd(client_connection(client));
    struct address peer = {.length = sizeof peer.local}, own = peer;
    /* Either leaves the address unspecified if it fails, which has no port. */
    (void)getpeername(fd, &peer.any, &peer.length);
    (void)getsockname(fd, &own.any, &own.length);
    return (struct ends){*client_ip(client), ip_from_address(&own), address_port(&peer), address_port(&own)};
}

static struct slice tls_version_of(const struct client *client)
{
    return tls_peer_version(client_connection(client));
}

static struct slice tls_subject_of(const struct client *client, struct buffer *scratch)
{
    return tls_peer_subject(client_connection(client), scratch);
}

static struct slice tls_certificate_of(const struct client *client, struct buffer *scratch)
{
    return tls_peer_certificate(client_connection(client), scratch);
}

static void abort_client(struct client *client)
{
    connection_fail(client_connection(client), ECANCELED);
}

const struct client_methods socket_client_methods = {ends_of, tls_version_of, tls_subject_of,
                                                     tls_certificate_of, abort_client};

bool socket_client_is_stalled(struct client *client)
{
    uint64_t limit_ms = client->listener->limits.send_timeout_ms;
    uint64_t silence_ms = connection_send_silence_ms(client_connection(client));

    if (silence_ms >= limit_ms)
        return true;
    client_set_timeout(client, limit_ms - silence_ms);
    return false;
}

void socket_client_close(struct client *client)
{
    struct socket_client *self = CONTAINER_OF(client, struct socket_client, client);
    struct listener *listener = client->listener;

    connection_close(&self->connection);
    client_end(client);
    budget_charge(own_bytes());
    memory_give(self, sizeof *self);
    listener->left(listener);
}

void socket_client_close_reset(struct client *client)
{
    socket_reset_on_close(connection_fd(client_connection(client)));
    socket_client_close(client);
}

/* Holds a closing client to min_rate. The first period only finds out how much it has yet to take. */
static bool is_below_min_rate(struct client *client)
{
    const struct listener_limits *limits = &client->listener->limits;
    struct pace pace = {client_age_ms(client), -(int64_t)client->undelivered_bytes};
    bool known = client->undelivered_bytes;

    if (!pace_is_due(&pace, limits->min_rate, limits->send_timeout_ms))
        return false;
    client->since_ms = (uint32_t)clock_now_ms();
    client->undelivered_bytes = (uint32_t)connection_undelivered_bytes(client_connection(client));
    return known && pace_is_too_slow(&pace, limits->min_rate, -(int64_t)client->undelivered_bytes);
}

/* True once the output has left. Closes a client that fails or stalls on the way. */
static bool drain(struct client *client)
{
    bool drained = connection_is_drained(client_connection(client));
    bool must_reset =
        !drained && client->expired && (socket_client_is_stalled(client) || is_below_min_rate(client));

    if (!client_connection(client)->write_error && !must_reset)
        return drained;
    socket_client_close_reset(client);
    return false;
}

static void run_draining(struct task *task)
{
    if (drain(client_of(task)))
        socket_client_close(client_of(task));
}

static void read_away(struct connection *connection)
{
    connection_fill(connection);
    buffer_clear(&connection->input);
}

/* After the close, one more byte from the client would make the kernel drop what it has yet to deliver. */
static bool is_still_receiving(struct client *client)
{
    return connection_undelivered_bytes(client_connection(client)) && !is_below_min_rate(client) &&
           connection_send_silence_ms(client_connection(client)) < client->listener->limits.send_timeout_ms;
}

static void run_lingering(struct task *task)
{
    struct client *client = client_of(task);

    read_away(client_connection(client));
    if (client->expired && is_still_receiving(client))
        client_set_timeout(client, CLIENT_CLOSING_GRACE_MS);
    if (client_connection(client)->ended || client->expired)
        socket_client_close(client);
}

/* A client that writes all before it reads would otherwise never take the output. */
static void run_draining_to_linger(struct task *task)
{
    struct client *client = client_of(task);

    read_away(client_connection(client));
    if (!drain(client))
        return;
    client_set_timeout(client, client->evicted             ? 0
                               : client->listener->closing ? CLIENT_CLOSING_GRACE_MS
                                                           : LINGER_MS);
    task->run = run_lingering;
    task_wake(task);
}

static void begin_closing(struct client *client, void (*run)(struct task *))
{
    client_work(client);
    client->since_ms = (uint32_t)clock_now_ms();
    client_set_timeout(client, client->listener->limits.send_timeout_ms);
    client_connection(client)->owner = &client->task;
    client->task.run = run;
    /* Behind the flush, which mostly leaves nothing to wait for. */
    task_cancel(&client->task);
    task_defer(&client->task);
}

void socket_client_close_drained(struct client *client)
{
    struct connection *connection = client_connection(client);

    /* The last bytes and the end then leave in one packet. */
    if (connection->transport || buffer_length(&connection->output))
        connection_shut(connection);
    begin_closing(client, run_draining);
}

void socket_client_close_lingering(struct client *client)
{
    connection_shut(client_connection(client));
    begin_closing(client, run_draining_to_linger);
}
