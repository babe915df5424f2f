#include "server/port.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "loop/thread_index.h"
#include "net/socket.h"
#include "server/admin.h"
#include "server/passed.h"

static bool disowned;

static size_t count_passed(const struct address *address)
{
    size_t count = 0;

    for (const struct passed_socket *passed = NULL; (passed = passed_find(address, passed));)
        count++;
    return count;
}

static struct port *port_create(const struct address *address)
{
    size_t passed_count = count_passed(address);
    struct port *port = calloc(1, sizeof *port + worker_count * sizeof(struct gateway));
    struct intake *intakes = calloc(GREATER(worker_count, passed_count), sizeof *intakes);

    if (!port || !intakes) {
        free(port);
        free(intakes);
        return NULL;
    }
    port->address = *address;
    port->holders = 1;
    port->intakes = intakes;
    return port;
}

struct port *port_hold(struct port *port)
{
    port->holders++;
    return port;
}

void port_release(struct port *port)
{
    if (--port->holders > 0)
        return;
    for (size_t i = 0; i < worker_count; i++)
        free(port->gateways[i].spare);
    free(port->intakes);
    free(port);
}

static bool stock_gates(struct port *port)
{
    for (struct gateway *gateway = port->gateways; gateway < port->gateways + worker_count; gateway++)
        if (!gateway->spare && !(gateway->spare = aligned_alloc(CACHE_LINE, sizeof(struct gate))))
            return false;
    return true;
}

static bool has_socket_per_worker(const struct binding *binding)
{
    return binding->listener->accept == ACCEPT_REUSEPORT && binding->address.any.sa_family != AF_UNIX;
}

static size_t sockets_wanted(const struct binding *binding)
{
    return has_socket_per_worker(binding) ? worker_count : 1;
}

static struct listen_options options_of(const struct binding *binding, bool shared)
{
    const struct listener_config *listener = binding->listener;

    return (struct listen_options){(int)listener->backlog, (unsigned)listener->socket_mode,
                                   listener->tcp_keepalive_ms, listener->defer_accept, shared};
}

static void share_sockets(const struct port *port, bool shared)
{
    for (size_t i = 0; i < port->bound_count && port->address.any.sa_family != AF_UNIX && !port->activated;
         i++)
        socket_share(port->intakes[i].fd, shared || port->bound_count > 1);
}

/*
 * Sockets are shared only while one of our own is being bound beside them, as when :80 becomes 127.0.0.1:80.
 * Otherwise a second daemon could bind the same port unnoticed. Returns whether there were any.
 */
static bool share_overlapping(const struct generation *old, const struct address *address, bool shared)
{
    bool found = passed_share_overlapping(address, shared);

    for (size_t i = 0; old && i < old->binding_count; i++) {
        if (address_overlaps(&old->bindings[i].address, address)) {
            share_sockets(old->bindings[i].port, shared);
            found = true;
        }
    }
    return found;
}

static bool add_socket(struct port *port, int fd)
{
    if (fd >= 0)
        port->intakes[port->bound_count++] = (struct intake){.fd = fd, .port = port};
    return fd >= 0;
}

/* All of them, even if there are now fewer workers: closing one would reset the connections in its queue. */
static bool take_passed_sockets(struct port *port)
{
    for (const struct passed_socket *passed = NULL; (passed = passed_find(&port->address, passed));) {
        port->activated = passed->activated;
        if (!add_socket(port, fcntl(passed->fd, F_DUPFD_CLOEXEC, 0)))
            return false;
    }
    return true;
}

/* Where no further socket can be bound, as after privileges were dropped, workers share the first. */
static int open_socket(const struct port *port, const struct listen_options *options)
{
    int fd = port->activated ? -1 : socket_listen(&port->address, options);

    return fd < 0 && port->bound_count ? fcntl(port->intakes[0].fd, F_DUPFD_CLOEXEC, 0) : fd;
}

static bool bind_sockets(const struct binding *binding, const struct generation *old)
{
    struct port *port = binding->port;
    int error = 0;

    if (!port->bound_count && !take_passed_sockets(port))
        return false;
    if (port->bound_count >= sockets_wanted(binding))
        return true;

    bool shared = share_overlapping(old, &port->address, true);
    while (!error && port->bound_count < sockets_wanted(binding)) {
        struct listen_options options = options_of(binding, shared || port->bound_count > 0);
        share_sockets(port, true);
        if (!add_socket(port, open_socket(port, &options)))
            error = errno;
    }
    share_sockets(port, false);
    share_overlapping(old, &port->address, false);
    errno = error;
    return !error;
}

static void close_sockets_beyond(struct port *port, size_t count)
{
    if (port->bound_count && !count && port->address.any.sa_family == AF_UNIX && !disowned &&
        !passed_find(&port->address, NULL))
        unlink(port->address.local.sun_path);
    while (port->bound_count > count)
        close(port->intakes[--port->bound_count].fd);
    share_sockets(port, false);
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

bool ports_prepare(struct generation *next, const struct generation *old, struct report *report)
{
    bool whole = true;

    for (struct binding *binding = next->bindings; binding < next->bindings + next->binding_count;
         binding++) {
        const struct binding *kept = generation_binding(old, &binding->address);
        if (kept && kept->admin != binding->admin) {
            report_error(report, binding->origin,
                         "\"%s\" cannot pass between a listener and [admin] in one reload; remove it first",
                         address_format(&binding->address).text);
            whole = false;
            continue;
        }
        binding->port = kept ? kept->port : port_create(&binding->address);
        if (binding->port && stock_gates(binding->port) && bind_sockets(binding, old))
            continue;
        int error = errno;
        report_error(report, binding->origin, "cannot listen on \"%s\": %s; %s",
                     address_format(&binding->address).text, error_text(error), cure_for(error));
        whole = false;
    }
    if (!whole)
        ports_undo(next);
    return whole;
}

void ports_undo(const struct generation *next)
{
    for (size_t i = 0; i < next->binding_count; i++) {
        struct port *port = next->bindings[i].port;
        if (port)
            close_sockets_beyond(port, port->running_count);
        if (port && !port->running_count)
            port_release(port);
    }
}

static void stop_accepting(struct port *port, size_t sockets_kept)
{
    while (port->running_count) {
        intake_stop(&port->intakes[--port->running_count]);
        if (port->running_count >= sockets_kept && port->running_count + 1 == port->bound_count)
            close_sockets_beyond(port, port->running_count);
    }
}

static void start_accepting(const struct binding *binding)
{
    struct port *port = binding->port;
    struct listen_options options = options_of(binding, false);
    /* With one worker there is nothing to choose, and the acceptor would only add two thread switches. */
    bool per_worker = has_socket_per_worker(binding) || (worker_count == 1 && !binding->admin);

    if (port->running_count && per_worker != (port->intakes[0].worker != NULL))
        stop_accepting(port, port->activated ? port->bound_count : sockets_wanted(binding));
    /* The mode of a socket file that systemd made is for its unit to say. */
    for (size_t i = 0; i < port->bound_count && !(port->activated && port->address.any.sa_family == AF_UNIX);
         i++)
        socket_adjust(port->intakes[i].fd, &port->address, &options);
    for (; port->running_count < port->bound_count; port->running_count++) {
        struct intake *intake = &port->intakes[port->running_count];
        intake->worker = per_worker ? worker_at(port->running_count % worker_count) : NULL;
        intake->adopt = binding->admin ? admin_adopt : NULL;
        intake_start(intake);
    }
}

void ports_commit(const struct generation *next, const struct generation *old)
{
    for (size_t i = 0; next && i < next->binding_count; i++)
        start_accepting(&next->bindings[i]);
    for (size_t i = 0; old && i < old->binding_count; i++) {
        if (generation_binding(next, &old->bindings[i].address))
            continue;
        stop_accepting(old->bindings[i].port, 0);
        if (old->bindings[i].admin)
            admin_dismiss_clients();
    }
}

void ports_retire(const struct generation *old, const struct generation *next)
{
    for (size_t i = 0; i < old->binding_count; i++)
        if (!generation_binding(next, &old->bindings[i].address))
            port_release(old->bindings[i].port);
}

void ports_bequeath(const struct generation *current, struct will *will)
{
    for (size_t i = 0; i < current->binding_count; i++) {
        const struct port *port = current->bindings[i].port;
        for (size_t j = 0; j < port->bound_count && !port->activated; j++)
            passed_bequeath_socket(will, &port->address, port->intakes[j].fd);
    }
}

void ports_disown(void)
{
    disowned = true;
}
