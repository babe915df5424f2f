#include "upstream/link.h"

#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "http1/fetch.h"
#include "http2/fetch.h"
#include "net/socket.h"
#include "upstream/server.h"

/* Until the server has said how many streams it takes. */
enum { MOST_EARLY_USERS = 100 };

static bool speaks_wrong_protocol(const struct link *link)
{
    struct slice agreed = tls_protocol(&link->connection);

    return link->multiplexed && agreed.length && !slice_equal(agreed, SLICE("h2"));
}

static enum link_state run_out_of_memory(struct link *link)
{
    connection_fail(&link->connection, ENOMEM);
    return LINK_FAILED;
}

static enum link_state start_protocol(struct link *link)
{
    if (speaks_wrong_protocol(link))
        return LINK_FAILED;
    if (link->multiplexed && !(link->origin = http2_origin_open(&link->connection, &link->watch)))
        return run_out_of_memory(link);
    return LINK_READY;
}

static enum link_state finish_connecting(struct link *link)
{
    const struct server *server = link->pool->server;

    if (link->connection.connecting)
        return LINK_CONNECTING;
    /* What is still in the output when TLS begins would be encrypted. */
    if (link_is_announced(link))
        connection_send_now(&link->connection);
    if (link->connection.write_error)
        return LINK_FAILED;
    if (!server->way.tls)
        return start_protocol(link);
    return tls_dial(server->way.tls, &link->connection, server->tls_name, &link->pool->resumption)
               ? LINK_HANDSHAKING
               : run_out_of_memory(link);
}

static enum link_state next_state(struct link *link)
{
    switch ((enum link_state)link->state) {
    case LINK_CONNECTING: return finish_connecting(link);
    case LINK_HANDSHAKING:
        switch (tls_handshake(&link->connection)) {
        case HANDSHAKE_WAIT: return LINK_HANDSHAKING;
        case HANDSHAKE_DONE: return start_protocol(link);
        case HANDSHAKE_FAILED: return LINK_FAILED;
        }
        break;
    case LINK_READY:
    case LINK_FAILED: break;
    }
    return link->state;
}

static void watch(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, watch);

    for (enum link_state next; (next = next_state(link)) != link->state;) {
        link->state = (uint8_t)next;
        for (struct list *entry; (entry = list_shift(&link->waiters));)
            task_wake(CONTAINER_OF(entry, struct link_waiter, entry)->task);
    }
    if (!link->users)
        pool_check_idle(link);
}

bool link_is_announced(const struct link *link)
{
    return link->pool->server->way.proxy_protocol != PROXY_NONE;
}

static void announce(struct link *link, const struct request *request)
{
    enum proxy_version version = link->pool->server->way.proxy_protocol;

    if (!request || !request->client) {
        proxy_header_write(&link->connection.output, version, NULL);
        return;
    }
    struct ends ends = client_ends(request->client);
    /* The port is that of a proxy in between. */
    if (!ip_equal(&ends.source, &request->ip))
        ends.source_port = 0;
    link->announced = ends.source = request->ip;
    proxy_header_write(&link->connection.output, version, &ends);
}

struct link *link_create(struct pool *pool, const struct request *request)
{
    int fd = socket_connect(&pool->server->address);
    struct link *link = fd < 0 ? NULL : memory_take(sizeof *link);

    if (!link) {
        file_close(fd);
        return NULL;
    }
    *link = (struct link){.watch.run = watch,
                          .pool = pool,
                          .since_ms = clock_now_ms(),
                          .announced_ms = UNLIMITED,
                          .multiplexed = pool->server->way.http2};
    list_init(&link->waiters);
    connection_init(&link->connection, fd, &link->watch, true);
    if (link_is_announced(link))
        announce(link, request);
    return link;
}

void link_destroy(struct link *link)
{
    if (link->origin)
        http2_origin_close(link->origin);
    connection_take_leave(&link->connection);
    connection_close(&link->connection);
    task_cancel(&link->watch);
    memory_give(link, sizeof *link);
}

enum link_state link_await(struct link *link, struct link_waiter *waiter)
{
    if (link->state < LINK_READY && !list_is_linked(&waiter->entry))
        list_append(&link->waiters, &waiter->entry);
    return link->state;
}

struct link_fault link_fault_of_errno(int cause)
{
    if (cause == ETIMEDOUT || cause == EAGAIN)
        return (struct link_fault){HTTP_ERROR_CONNECT_TIMEOUT, "no connection within connect_timeout", cause};
    if (cause == ENETUNREACH || cause == EHOSTUNREACH || cause == EAFNOSUPPORT)
        return (struct link_fault){HTTP_ERROR_UNROUTABLE, error_text(cause), cause};
    return (struct link_fault){socket_error_is_ours(cause) ? HTTP_ERROR_OVERLOADED : HTTP_ERROR_REFUSED,
                               error_text(cause), cause};
}

struct link_fault link_fault(const struct link *link)
{
    const struct connection *connection = &link->connection;
    int cause = connection->write_error ? connection->write_error : connection->read_error;

    if (tls_failure(connection) && cause != ENOMEM)
        return (struct link_fault){tls_failed_to_verify(connection) ? HTTP_ERROR_TLS_CERTIFICATE
                                                                    : HTTP_ERROR_TLS_PROTOCOL,
                                   tls_failure(connection), 0};
    if (speaks_wrong_protocol(link))
        return (struct link_fault){HTTP_ERROR_TLS_PROTOCOL, "it does not offer HTTP/2", 0};
    return link_fault_of_errno(cause ? cause : ECONNRESET);
}

struct stream *link_open_stream(struct link *link, struct task *owner)
{
    if (link->multiplexed)
        return http2_fetch(link->origin, owner);
    link->connection.has_sent = false;
    return http1_fetch(&link->connection, owner);
}

bool link_close_stream(struct link *link, struct stream *stream, enum http_error why)
{
    bool fit = link->multiplexed || http1_fetch_is_reusable(stream);

    stream_release(stream, why);
    return fit;
}

bool link_needs_reading_away(struct link *link, struct stream *stream)
{
    return !link->multiplexed && !link->personal && !link_is_announced(link) &&
           http1_fetch_may_become_reusable(stream);
}

bool link_is_over(struct link *link)
{
    if (link->multiplexed)
        return http2_origin_is_spent(link->origin);
    return connection_fill(&link->connection) || link->connection.ended;
}

bool link_has_room(const struct link *link)
{
    return link->state == LINK_READY ? http2_origin_has_room(link->origin)
                                     : link->state != LINK_FAILED && link->users < MOST_EARLY_USERS;
}
