#include "net/client.h"

#include <errno.h>

#include "base/memory.h"
#include "net/census.h"
#include "net/socket.h"

enum {
    CLOSING_GRACE_MS = 1000,
    LINGER_MS = 5000,
    MOST_TETHERS = 16,
    /* A client that has been idle for less is probably about to send, and would lose that request. */
    EVICTABLE_AFTER_MS = 250,
};

_Static_assert(sizeof(struct client) <= 280, "an idle client stays within its size class");

static _Thread_local struct list idle_clients, busy_clients; /* the idle ones oldest first */

static struct client *client_at(struct list *link)
{
    return CONTAINER_OF(link, struct client, link);
}

void clients_init(void)
{
    list_init(&idle_clients);
    list_init(&busy_clients);
}

static void on_timeout(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, timer);

    client->expired = true;
    task_wake(&client->task);
}

bool client_adopt(struct door *door, int fd, struct ip ip, void (*run)(struct task *))
{
    struct client *client = memory_take(sizeof *client);

    if (!client)
        return false;
    *client = (struct client){.task.run = run, .timer.expire = on_timeout, .door = door, .ip = ip};
    connection_init(&client->connection, fd, &client->task, false);
    /* The request is usually there already. */
    client->connection.readable = true;
    list_append(&busy_clients, &client->link);
    client_set_timeout(client, door->limits.header_timeout_ms);
    task_wake(&client->task);
    return true;
}

struct ends client_ends(const struct client *client)
{
    if (client->has_dossier && client->dossier->relayed)
        return client->dossier->ends;

    int fd = connection_fd(&client->connection);
    struct address peer = {.length = sizeof peer.local}, own = peer;
    /* Either leaves the address unspecified if it fails, which has no port. */
    (void)getpeername(fd, &peer.any, &peer.length);
    (void)getsockname(fd, &own.any, &own.length);
    return (struct ends){*client_ip(client), ip_from_address(&own), address_port(&peer), address_port(&own)};
}

struct dossier *client_open_dossier(struct client *client)
{
    if (client->has_dossier)
        return client->dossier;

    struct dossier *dossier = memory_take(sizeof *dossier);
    if (!dossier)
        return NULL;
    *dossier = (struct dossier){.ends.source = client->ip};
    client->has_dossier = true;
    return client->dossier = dossier;
}

void client_tie(struct client *client, struct tether *tether)
{
    tether->next = client->tether;
    client->tether = tether;
    for (size_t count = 0; tether && count < MOST_TETHERS; count++)
        tether = tether->next;
    if (tether)
        tether->cut(tether);
}

void client_untie(struct client *client, struct tether *tether)
{
    struct tether **place = &client->tether;

    while (*place != tether)
        place = &(*place)->next;
    *place = tether->next;
}

void client_set_timeout(struct client *client, uint64_t delay_ms)
{
    client->expired = false;
    timer_start(&client->timer, delay_ms);
}

void client_rest(struct client *client)
{
    client->idle = true;
    client->idle_since_ms = (uint32_t)clock_now_ms();
    list_remove(&client->link);
    list_append(&idle_clients, &client->link);
    client_set_timeout(client,
                       client->door->closing ? CLOSING_GRACE_MS : client->door->limits.idle_timeout_ms);
}

void client_work(struct client *client)
{
    if (!client->idle)
        return;
    client->idle = false;
    list_remove(&client->link);
    list_append(&busy_clients, &client->link);
}

bool client_is_stalled(struct client *client)
{
    uint64_t limit_ms = client->door->limits.send_timeout_ms;
    uint64_t silence_ms = connection_send_silence_ms(&client->connection);

    if (silence_ms >= limit_ms)
        return true;
    client_set_timeout(client, limit_ms - silence_ms);
    return false;
}

void client_close(struct client *client)
{
    struct door *door = client->door;

    while (client->tether)
        client->tether->cut(client->tether);
    if (client->has_dossier) {
        census_leave(client->dossier->tally);
        memory_give(client->dossier, sizeof *client->dossier);
    }
    connection_close(&client->connection);
    task_cancel(&client->task);
    timer_stop(&client->timer);
    list_remove(&client->link);
    memory_give(client, sizeof *client);
    door->left(door);
}

void client_close_reset(struct client *client)
{
    socket_reset_on_close(connection_fd(&client->connection));
    client_close(client);
}

/* True once the output has left. Closes a client that fails or stalls on the way. */
static bool drain(struct client *client)
{
    bool drained = connection_is_drained(&client->connection);

    if (!client->connection.write_error && (drained || !client->expired || !client_is_stalled(client)))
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
static bool is_still_receiving(const struct client *client)
{
    return socket_has_unsent(connection_fd(&client->connection)) &&
           connection_send_silence_ms(&client->connection) < client->door->limits.send_timeout_ms;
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
    client_set_timeout(client, client->door->closing ? CLOSING_GRACE_MS : LINGER_MS);
    task->run = run_lingering;
    task_wake(task);
}

static void begin_closing(struct client *client, void (*run)(struct task *))
{
    client_work(client);
    client_set_timeout(client, client->door->limits.send_timeout_ms);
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

static uint32_t idle_ms(const struct client *client)
{
    return (uint32_t)clock_now_ms() - client->idle_since_ms;
}

/* A codec that carries many requests at once has to tell its client to send no more. */
static void wake_codecs(struct list *clients, const struct door *door)
{
    LIST_EACH(link, clients) {
        struct client *client = client_at(link);
        if (client->door == door && client->codec)
            task_wake(&client->task);
    }
}

void door_close(struct door *door)
{
    door->closing = true;
    wake_codecs(&idle_clients, door);
    wake_codecs(&busy_clients, door);
    LIST_EACH(link, &idle_clients) {
        struct client *client = client_at(link);
        if (client->door == door)
            client_set_timeout(client, CLOSING_GRACE_MS - LESSER(idle_ms(client), CLOSING_GRACE_MS));
    }
    LIST_EACH(link, &busy_clients) {
        struct client *client = client_at(link);
        bool silent = !client->requests && !client->codec;
        if (client->door == door && silent)
            client_set_timeout(client, CLOSING_GRACE_MS);
    }
}

void door_visit_clients(const struct door *door, void (*visit)(struct client *client))
{
    LIST_EACH(link, &idle_clients)
        if (client_at(link)->door == door)
            visit(client_at(link));
    LIST_EACH(link, &busy_clients)
        if (client_at(link)->door == door)
            visit(client_at(link));
}

size_t clients_evict_idle(size_t count)
{
    size_t asked = 0;

    LIST_EACH(link, &idle_clients) {
        struct client *client = client_at(link);
        if (asked == count || idle_ms(client) < EVICTABLE_AFTER_MS)
            break;
        on_timeout(&client->timer);
        asked++;
    }
    return asked;
}

void clients_abort(void)
{
    LIST_EACH(link, &idle_clients)
        connection_fail(&client_at(link)->connection, ECANCELED);
    LIST_EACH(link, &busy_clients)
        connection_fail(&client_at(link)->connection, ECANCELED);
}
