#include "client/client.h"

#include <errno.h>

#include "base/budget.h"
#include "base/memory.h"
#include "client/address_count.h"
#include "client/pace.h"
#include "net/socket.h"

enum {
    CLOSING_GRACE_MS = 1000,
    LINGER_MS = 5000,
    MOST_ATTACHMENTS = 16,
    /* A client that has been idle for less is probably about to send, and would lose that request. */
    IDLE_SPARED_MS = 250,
    EXPECTED_SPARED_MS = 1000,
};

_Static_assert(sizeof(struct client) <= 280, "an idle client stays within its size class");

static _Thread_local struct list clients[CLIENT_STATES]; /* oldest first */

static struct client *client_at(struct list *link)
{
    return CONTAINER_OF(link, struct client, link);
}

void clients_init(void)
{
    for (size_t state = 0; state < CLIENT_STATES; state++)
        list_init(&clients[state]);
}

static void enter_state(struct client *client, enum client_state state)
{
    client->state = (uint8_t)state;
    client->since_ms = (uint32_t)clock_now_ms();
    list_remove(&client->link);
    list_append(&clients[state], &client->link);
}

static uint32_t age_ms(const struct client *client)
{
    return (uint32_t)clock_now_ms() - client->since_ms;
}

/* max_connections is what bounds these, so they are kept out of the budget. */
static int64_t own_bytes(void)
{
    return (int64_t)memory_round(sizeof(struct client));
}

static void on_timeout(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, timer);

    client->expired = true;
    task_wake(&client->task);
}

bool client_adopt(struct listener *listener, int fd, struct ip ip, void (*run)(struct task *))
{
    struct client *client = memory_take(sizeof *client);

    if (!client)
        return false;
    budget_charge(-own_bytes());
    *client = (struct client){.task.run = run, .timer.expire = on_timeout, .listener = listener, .ip = ip};
    connection_init(&client->connection, fd, &client->task, false);
    /* The request is usually there already. */
    client->connection.readable = true;
    client_expect(client);
    task_wake(&client->task);
    return true;
}

struct ends client_ends(const struct client *client)
{
    if (client->has_details && client->details->relayed)
        return client->details->ends;

    int fd = connection_fd(&client->connection);
    struct address peer = {.length = sizeof peer.local}, own = peer;
    /* Either leaves the address unspecified if it fails, which has no port. */
    (void)getpeername(fd, &peer.any, &peer.length);
    (void)getsockname(fd, &own.any, &own.length);
    return (struct ends){*client_ip(client), ip_from_address(&own), address_port(&peer), address_port(&own)};
}

struct client_details *client_open_details(struct client *client)
{
    if (client->has_details)
        return client->details;

    struct client_details *details = memory_take(sizeof *details);
    if (!details)
        return NULL;
    *details = (struct client_details){.ends.source = client->ip};
    client->has_details = true;
    return client->details = details;
}

void client_attach(struct client *client, struct client_attachment *attachment)
{
    attachment->next = client->attachment;
    client->attachment = attachment;
    for (size_t count = 0; attachment && count < MOST_ATTACHMENTS; count++)
        attachment = attachment->next;
    if (attachment)
        attachment->cut(attachment);
}

void client_detach(struct client *client, struct client_attachment *attachment)
{
    struct client_attachment **place = &client->attachment;

    while (*place != attachment)
        place = &(*place)->next;
    *place = attachment->next;
}

void client_set_timeout(struct client *client, uint64_t delay_ms)
{
    client->expired = false;
    timer_start(&client->timer, delay_ms);
}

void client_rest(struct client *client)
{
    client->evicted = false;
    enter_state(client, CLIENT_IDLE);
    client_set_timeout(client, client->listener->closing ? CLOSING_GRACE_MS
                                                         : client->listener->limits.idle_timeout_ms);
}

void client_expect(struct client *client)
{
    enter_state(client, CLIENT_EXPECTED);
    client_set_timeout(client, client->listener->limits.header_timeout_ms);
}

void client_work(struct client *client)
{
    if (client->state != CLIENT_BUSY)
        enter_state(client, CLIENT_BUSY);
}

bool client_is_stalled(struct client *client)
{
    uint64_t limit_ms = client->listener->limits.send_timeout_ms;
    uint64_t silence_ms = connection_send_silence_ms(&client->connection);

    if (silence_ms >= limit_ms)
        return true;
    client_set_timeout(client, limit_ms - silence_ms);
    return false;
}

void client_close(struct client *client)
{
    struct listener *listener = client->listener;

    while (client->attachment)
        client->attachment->cut(client->attachment);
    if (client->has_details) {
        address_count_leave(client->details->count);
        memory_give(client->details, sizeof *client->details);
    }
    connection_close(&client->connection);
    task_cancel(&client->task);
    timer_stop(&client->timer);
    list_remove(&client->link);
    budget_charge(own_bytes());
    memory_give(client, sizeof *client);
    listener->left(listener);
}

void client_close_reset(struct client *client)
{
    socket_reset_on_close(connection_fd(&client->connection));
    client_close(client);
}

/* Holds a closing client to min_rate. The first period only finds out how much it has yet to take. */
static bool is_dawdling(struct client *client)
{
    const struct listener_limits *limits = &client->listener->limits;
    struct pace pace = {age_ms(client), -(int64_t)client->undelivered_bytes};
    bool known = client->undelivered_bytes;

    if (!pace_is_due(&pace, limits->min_rate, limits->send_timeout_ms))
        return false;
    client->since_ms = (uint32_t)clock_now_ms();
    client->undelivered_bytes = (uint32_t)connection_undelivered_bytes(&client->connection);
    return known && pace_is_too_slow(&pace, limits->min_rate, -(int64_t)client->undelivered_bytes);
}

/* True once the output has left. Closes a client that fails or stalls on the way. */
static bool drain(struct client *client)
{
    bool drained = connection_is_drained(&client->connection);
    bool hopeless = !drained && client->expired && (client_is_stalled(client) || is_dawdling(client));

    if (!client->connection.write_error && !hopeless)
        return drained;
    client_close_reset(client);
    return false;
}

static void run_draining(struct task *task)
{
    if (drain(client_of(task)))
        client_close(client_of(task));
}

static void read_away(struct connection *connection)
{
    connection_fill(connection);
    buffer_clear(&connection->input);
}

/* After the close, one more byte from the client would make the kernel drop what it has yet to deliver. */
static bool is_still_receiving(struct client *client)
{
    return connection_undelivered_bytes(&client->connection) && !is_dawdling(client) &&
           connection_send_silence_ms(&client->connection) < client->listener->limits.send_timeout_ms;
}

static void run_lingering(struct task *task)
{
    struct client *client = client_of(task);

    read_away(&client->connection);
    if (client->expired && is_still_receiving(client))
        client_set_timeout(client, CLOSING_GRACE_MS);
    if (client->connection.ended || client->expired)
        client_close(client);
}

/* A client that writes all before it reads would otherwise never take the output. */
static void run_draining_to_linger(struct task *task)
{
    struct client *client = client_of(task);

    read_away(&client->connection);
    if (!drain(client))
        return;
    client_set_timeout(client, client->evicted             ? 0
                               : client->listener->closing ? CLOSING_GRACE_MS
                                                           : LINGER_MS);
    task->run = run_lingering;
    task_wake(task);
}

static void begin_closing(struct client *client, void (*run)(struct task *))
{
    enter_state(client, CLIENT_BUSY);
    client_set_timeout(client, client->listener->limits.send_timeout_ms);
    client->connection.owner = &client->task;
    client->task.run = run;
    /* Behind the flush, which mostly leaves nothing to wait for. */
    task_cancel(&client->task);
    task_defer(&client->task);
}

void client_close_drained(struct client *client)
{
    if (client->connection.transport)
        connection_shut(&client->connection);
    begin_closing(client, run_draining);
}

void client_close_lingering(struct client *client)
{
    connection_shut(&client->connection);
    begin_closing(client, run_draining_to_linger);
}

void listener_each_client(const struct listener *listener, void (*visit)(struct client *client))
{
    for (size_t state = 0; state < CLIENT_STATES; state++)
        LIST_EACH(link, &clients[state])
            if (!listener || client_at(link)->listener == listener)
                visit(client_at(link));
}

static void give_notice(struct client *client)
{
    /* A codec that carries many requests at once has to tell its client to send no more. */
    if (client->codec)
        task_wake(&client->task);
    if (client->state == CLIENT_IDLE)
        client_set_timeout(client, CLOSING_GRACE_MS - LESSER(age_ms(client), CLOSING_GRACE_MS));
    else if (!client->requests && !client->codec)
        client_set_timeout(client, CLOSING_GRACE_MS);
}

void listener_close(struct listener *listener)
{
    listener->closing = true;
    listener_each_client(listener, give_notice);
}

static size_t evict(enum client_state state, uint32_t spared_ms, size_t count)
{
    size_t asked = 0;

    LIST_EACH(link, &clients[state]) {
        struct client *client = client_at(link);
        if (asked == count || age_ms(client) < spared_ms)
            break;
        client->evicted = true;
        on_timeout(&client->timer);
        asked++;
    }
    return asked;
}

size_t clients_evict(size_t count)
{
    size_t asked = evict(CLIENT_IDLE, IDLE_SPARED_MS, count);

    return asked + evict(CLIENT_EXPECTED, EXPECTED_SPARED_MS, count - asked);
}

static void abort_client(struct client *client)
{
    connection_fail(&client->connection, ECANCELED);
}

void clients_abort(void)
{
    listener_each_client(NULL, abort_client);
}
