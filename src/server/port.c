#include "server/port.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "loop/slot.h"
#include "net/socket.h"

static struct port *port_create(const struct address *address)
{
    size_t size = sizeof(struct port) + worker_count * sizeof(struct gate);
    struct port *port = aligned_alloc(CACHE_LINE, size);
    struct intake *intakes = calloc(worker_count, sizeof *intakes);

    if (!port || !intakes) {
        free(port);
        free(intakes);
        return NULL;
    }
    memset(port, 0, size);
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
    free(port->intakes);
    free(port);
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
                                   listener->tcp_keepalive_ms, shared};
}

static void share_sockets(const struct port *port, bool shared)
{
    for (size_t i = 0; i < port->bound_count && port->address.any.sa_family != AF_UNIX; i++)
        socket_share(port->intakes[i].fd, shared || port->bound_count > 1);
}

/*
 * Sockets are shared only while one of our own is being bound beside them, as when :80 becomes 127.0.0.1:80.
 * Otherwise a second daemon could bind the same port unnoticed. Returns whether there were any.
 */
static bool share_overlapping(const struct generation *old, const struct address *address, bool shared)
{
    bool found = false;

    for (size_t i = 0; old && i < old->binding_count; i++) {
        if (address_overlaps(&old->bindings[i].address, address)) {
            share_sockets(old->bindings[i].port, shared);
            found = true;
        }
    }
    return found;
}

static bool bind_sockets(const struct binding *binding, const struct generation *old)
{
    struct port *port = binding->port;
    int error = 0;

    if (port->bound_count >= sockets_wanted(binding))
        return true;

    bool shared = share_overlapping(old, &port->address, true);
    while (!error && port->bound_count < sockets_wanted(binding)) {
        struct listen_options options = options_of(binding, shared || port->bound_count > 0);
        share_sockets(port, true);
        int fd = socket_listen(&port->address, &options);
        if (fd < 0)
            error = errno;
        else
            port->intakes[port->bound_count++] = (struct intake){.fd = fd, .port = port};
    }
    share_sockets(port, false);
    share_overlapping(old, &port->address, false);
    errno = error;
    return !error;
}

static void close_sockets_beyond(struct port *port, size_t count)
{
    if (port->bound_count && !count && port->address.any.sa_family == AF_UNIX)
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
    return "choose an address or a folder that this machine has";
}

bool ports_prepare(struct generation *next, const struct generation *old, struct report *report)
{
    bool whole = true;

    for (struct binding *binding = next->bindings; binding < next->bindings + next->binding_count;
         binding++) {
        const struct binding *kept = generation_binding(old, &binding->address);
        binding->port = kept ? kept->port : port_create(&binding->address);
        if (binding->port && bind_sockets(binding, old))
            continue;
        int error = errno;
        report_error(report, binding->origin, "cannot listen on \"%s\": %s; %s",
                     address_format(&binding->address).text, error_text(error), cure_for(error));
        whole = false;
    }
    for (size_t i = 0; !whole && i < next->binding_count; i++) {
        struct port *port = next->bindings[i].port;
        if (port)
            close_sockets_beyond(port, port->running_count);
        if (port && !port->running_count)
            port_release(port);
    }
    return whole;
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
    bool per_worker = has_socket_per_worker(binding);

    if (port->running_count && per_worker != (port->intakes[0].worker != NULL))
        stop_accepting(port, sockets_wanted(binding));
    for (size_t i = 0; i < port->bound_count; i++)
        socket_adjust(port->intakes[i].fd, &port->address, &options);
    for (; port->running_count < port->bound_count; port->running_count++) {
        struct intake *intake = &port->intakes[port->running_count];
        intake->worker = per_worker ? worker_at(port->running_count) : NULL;
        intake_start(intake);
    }
}

void ports_commit(const struct generation *next, const struct generation *old)
{
    for (size_t i = 0; next && i < next->binding_count; i++)
        start_accepting(&next->bindings[i]);
    for (size_t i = 0; old && i < old->binding_count; i++)
        if (!generation_binding(next, &old->bindings[i].address))
            stop_accepting(old->bindings[i].port, 0);
}

void ports_retire(const struct generation *old, const struct generation *next)
{
    for (size_t i = 0; i < old->binding_count; i++)
        if (!generation_binding(next, &old->bindings[i].address))
            port_release(old->bindings[i].port);
}
