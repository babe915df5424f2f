#include "listener/listen_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/admin.h"
#include "base/log.h"
#include "listener/inherited_socket.h"
#include "loop/thread_index.h"
#include "net/socket.h"

static bool disowned;

static size_t count_inherited(const struct address *address)
{
    size_t count = 0;

    for (const struct inherited_socket *inherited = NULL;
         (inherited = inherited_socket_find(address, inherited));)
        count++;
    return count;
}

static struct listen_socket *listen_socket_create(const struct address *address)
{
    size_t inherited_count = count_inherited(address);
    struct listen_socket *socket = calloc(1, sizeof *socket + worker_count * sizeof(struct listener_slot));
    struct acceptor *acceptors = calloc(GREATER(worker_count, inherited_count), sizeof *acceptors);

    if (!socket || !acceptors) {
        free(socket);
        free(acceptors);
        return NULL;
    }
    socket->address = *address;
    socket->holders = 1;
    socket->acceptors = acceptors;
    return socket;
}

struct listen_socket *listen_socket_hold(struct listen_socket *socket)
{
    socket->holders++;
    return socket;
}

void listen_socket_release(struct listen_socket *socket)
{
    if (--socket->holders > 0)
        return;
    for (size_t i = 0; i < worker_count; i++)
        free(socket->slots[i].spare);
    free(socket->acceptors);
    free(socket);
}

static bool stock_slots(struct listen_socket *socket)
{
    for (struct listener_slot *slot = socket->slots; slot < socket->slots + worker_count; slot++)
        if (!slot->spare && !(slot->spare = aligned_alloc(CACHE_LINE, sizeof(struct worker_listener))))
            return false;
    return true;
}

static bool has_socket_per_worker(const struct listener_address *entry)
{
    return entry->config->accept == ACCEPT_REUSEPORT && entry->address.any.sa_family != AF_UNIX;
}

static size_t sockets_wanted(const struct listener_address *entry)
{
    return has_socket_per_worker(entry) ? worker_count : 1;
}

static struct listen_options options_of(const struct listener_address *entry, bool shared)
{
    const struct listener_config *config = entry->config;

    return (struct listen_options){(int)config->backlog, (unsigned)config->socket_mode,
                                   config->tcp_keepalive_ms, config->defer_accept, shared};
}

static void share_sockets(const struct listen_socket *socket, bool shared)
{
    for (size_t i = 0;
         i < socket->bound_count && socket->address.any.sa_family != AF_UNIX && !socket->activated; i++)
        socket_share(socket->acceptors[i].fd, shared || socket->bound_count > 1);
}

/*
 * Sockets are shared only while one of our own is being bound beside them, as when :80 becomes 127.0.0.1:80.
 * Otherwise a second daemon could bind the same port unnoticed. Returns whether there were any.
 */
static bool share_overlapping(const struct generation *old, const struct address *address, bool shared)
{
    bool found = inherited_sockets_share(address, shared);

    for (size_t i = 0; old && i < old->address_count; i++) {
        if (address_overlaps(&old->addresses[i].address, address)) {
            share_sockets(old->addresses[i].socket, shared);
            found = true;
        }
    }
    return found;
}

static bool add_socket(struct listen_socket *socket, int fd)
{
    if (fd >= 0)
        socket->acceptors[socket->bound_count++] = (struct acceptor){.fd = fd, .socket = socket};
    return fd >= 0;
}

/* All of them, even if there are now fewer workers: closing one would reset the connections in its queue. */
static bool take_inherited_sockets(struct listen_socket *socket)
{
    for (const struct inherited_socket *inherited = NULL;
         (inherited = inherited_socket_find(&socket->address, inherited));) {
        socket->activated = inherited->activated;
        if (!add_socket(socket, fcntl(inherited->fd, F_DUPFD_CLOEXEC, 0)))
            return false;
    }
    return true;
}

/* Where no further socket can be bound, as after privileges were dropped, workers share the first. */
static int open_socket(const struct listen_socket *socket, const struct listen_options *options)
{
    int fd = socket->activated ? -1 : socket_listen(&socket->address, options);

    return fd < 0 && socket->bound_count ? fcntl(socket->acceptors[0].fd, F_DUPFD_CLOEXEC, 0) : fd;
}

static bool bind_sockets(const struct listener_address *entry, const struct generation *old)
{
    struct listen_socket *socket = entry->socket;
    int error = 0;

    if (!socket->bound_count && !take_inherited_sockets(socket))
        return false;
    if (socket->bound_count >= sockets_wanted(entry))
        return true;

    bool shared = share_overlapping(old, &socket->address, true);
    while (!error && socket->bound_count < sockets_wanted(entry)) {
        struct listen_options options = options_of(entry, shared || socket->bound_count > 0);
        share_sockets(socket, true);
        if (!add_socket(socket, open_socket(socket, &options)))
            error = errno;
    }
    share_sockets(socket, false);
    share_overlapping(old, &socket->address, false);
    errno = error;
    return !error;
}

static void close_sockets_beyond(struct listen_socket *socket, size_t count)
{
    if (socket->bound_count && !count && socket->address.any.sa_family == AF_UNIX && !disowned &&
        !inherited_socket_find(&socket->address, NULL))
        unlink(socket->address.local.sun_path);
    while (socket->bound_count > count)
        close(socket->acceptors[--socket->bound_count].fd);
    share_sockets(socket, false);
}

static const char *cure_for(int error)
{
    if (error == EADDRINUSE)
        return "stop what listens there, or choose another address";
    if (error == EACCES)
        return "a port below 1024 needs CAP_NET_BIND_SERVICE, and a unix socket a folder that this user may "
               "write";
    return "choose an address or a folder that this host has";
}

bool listen_sockets_prepare(struct generation *next, const struct generation *old, struct report *report)
{
    bool whole = true;

    for (struct listener_address *entry = next->addresses; entry < next->addresses + next->address_count;
         entry++) {
        const struct listener_address *kept = generation_find_address(old, &entry->address);
        if (kept && kept->admin != entry->admin) {
            report_error(report, entry->origin,
                         "\"%s\" cannot pass between a listener and [admin] in one reload; remove it first",
                         address_format(&entry->address).text);
            whole = false;
            continue;
        }
        entry->socket = kept ? kept->socket : listen_socket_create(&entry->address);
        if (entry->socket && stock_slots(entry->socket) && bind_sockets(entry, old))
            continue;
        int error = errno;
        report_error(report, entry->origin, "cannot listen on \"%s\": %s; %s",
                     address_format(&entry->address).text, error_text(error), cure_for(error));
        whole = false;
    }
    if (!whole)
        listen_sockets_undo(next);
    return whole;
}

void listen_sockets_undo(const struct generation *next)
{
    for (size_t i = 0; i < next->address_count; i++) {
        struct listen_socket *socket = next->addresses[i].socket;
        if (socket)
            close_sockets_beyond(socket, socket->running_count);
        if (socket && !socket->running_count)
            listen_socket_release(socket);
    }
}

static void stop_accepting(struct listen_socket *socket, size_t sockets_kept)
{
    while (socket->running_count) {
        acceptor_stop(&socket->acceptors[--socket->running_count]);
        if (socket->running_count >= sockets_kept && socket->running_count + 1 == socket->bound_count)
            close_sockets_beyond(socket, socket->running_count);
    }
}

static void start_accepting(const struct listener_address *entry)
{
    struct listen_socket *socket = entry->socket;
    struct listen_options options = options_of(entry, false);
    /* With one worker there is nothing to choose, and the acceptor would only add two thread switches. */
    bool per_worker = has_socket_per_worker(entry) || (worker_count == 1 && !entry->admin);

    if (socket->running_count && per_worker != (socket->acceptors[0].worker != NULL))
        stop_accepting(socket, socket->activated ? socket->bound_count : sockets_wanted(entry));
    /* The mode of a socket file that systemd made is for its unit to say. */
    for (size_t i = 0;
         i < socket->bound_count && !(socket->activated && socket->address.any.sa_family == AF_UNIX); i++)
        socket_adjust(socket->acceptors[i].fd, &socket->address, &options);
    for (; socket->running_count < socket->bound_count; socket->running_count++) {
        struct acceptor *acceptor = &socket->acceptors[socket->running_count];
        acceptor->worker = per_worker ? worker_at(socket->running_count % worker_count) : NULL;
        acceptor->adopt = entry->admin ? admin_adopt : NULL;
        acceptor_start(acceptor);
    }
}

void listen_sockets_commit(const struct generation *next, const struct generation *old)
{
    for (size_t i = 0; next && i < next->address_count; i++)
        start_accepting(&next->addresses[i]);
    for (size_t i = 0; old && i < old->address_count; i++) {
        if (generation_find_address(next, &old->addresses[i].address))
            continue;
        stop_accepting(old->addresses[i].socket, 0);
        if (old->addresses[i].admin)
            admin_dismiss_clients();
    }
}

void listen_sockets_retire(const struct generation *old, const struct generation *next)
{
    for (size_t i = 0; i < old->address_count; i++)
        if (!generation_find_address(next, &old->addresses[i].address))
            listen_socket_release(old->addresses[i].socket);
}

void listen_sockets_save(const struct generation *current, struct handover *handover)
{
    for (size_t i = 0; i < current->address_count; i++) {
        const struct listen_socket *socket = current->addresses[i].socket;
        for (size_t j = 0; j < socket->bound_count && !socket->activated; j++)
            inherited_socket_save(handover, &socket->address, socket->acceptors[j].fd);
    }
}

void listen_sockets_disown(void)
{
    disowned = true;
}
