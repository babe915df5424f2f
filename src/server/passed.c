#include "server/passed.h"

#include <fcntl.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "net/socket.h"

static struct passed_socket *sockets;

static void add(int fd, const struct address *address, bool activated, struct report *report)
{
    struct passed_socket *passed = malloc(sizeof *passed);

    if (!passed) {
        report_error(report, (struct origin){0}, "out of memory; free some");
        return;
    }
    *passed = (struct passed_socket){sockets, *address, fd, activated};
    sockets = passed;
}

static void add_activated(int fd, struct report *report)
{
    struct address address;
    int ipv6_only = 1;

    memset(&address, 0, sizeof address);
    address.length = sizeof address.local;
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0 ||
        getsockname(fd, &address.any, &address.length) != 0) {
        report_warning(
            report, (struct origin){0},
            "descriptor %d from systemd is not a listening socket; use ListenStream= and Accept=no", fd);
        return;
    }
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.ipv6.sin6_addr))
        getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &ipv6_only, &(socklen_t){sizeof ipv6_only});
    address.every = !ipv6_only;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    add(fd, &address, true, report);
}

void passed_collect(struct report *report)
{
    struct endpoint endpoint;

    for (int i = 0, count = sd_listen_fds(true); i < count; i++)
        add_activated(SD_LISTEN_FDS_START + i, report);
    for (struct heritage_record record = {0}; heritage_next("activated", &record);)
        add_activated(record.fd, report);
    for (struct heritage_record record = {0}; heritage_next("socket", &record);) {
        if (endpoint_parse(&endpoint, record.value, ENDPOINT_BIND, NULL))
            close(record.fd);
        else
            add(record.fd, &endpoint.address, false, report);
    }
}

static bool is_wildcard(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->ipv4.sin_addr.s_addr == INADDR_ANY;
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr);
}

/* A unit may spell ":80" as one socket for both families or as one for each, and "[::]:80" as the former. */
static bool stands_in(const struct passed_socket *passed, const struct address *wanted)
{
    const struct address *given = &passed->address;

    if (address_equal(given, wanted))
        return true;
    return passed->activated && is_wildcard(given) && is_wildcard(wanted) &&
           address_port(given) == address_port(wanted) &&
           (wanted->every || wanted->any.sa_family == given->any.sa_family);
}

const struct passed_socket *passed_find(const struct address *address, const struct passed_socket *previous)
{
    const struct passed_socket *passed = previous ? previous->next : sockets;

    while (passed && !stands_in(passed, address))
        passed = passed->next;
    return passed;
}

bool passed_share_overlapping(const struct address *address, bool shared)
{
    bool found = false;

    for (const struct passed_socket *passed = sockets; passed; passed = passed->next) {
        if (passed->activated || address_equal(&passed->address, address) ||
            !address_overlaps(&passed->address, address))
            continue;
        socket_share(passed->fd,
                     shared || passed_find(&passed->address, passed_find(&passed->address, NULL)));
        found = true;
    }
    return found;
}

void passed_release_inherited(const struct generation *current)
{
    for (struct passed_socket **place = &sockets, *passed; (passed = *place);) {
        if (passed->activated) {
            place = &passed->next;
            continue;
        }
        if (passed->address.any.sa_family == AF_UNIX && !generation_binding(current, &passed->address))
            unlink(passed->address.local.sun_path);
        close(passed->fd);
        *place = passed->next;
        free(passed);
    }
}

void passed_bequeath(struct will *will)
{
    for (const struct passed_socket *passed = sockets; passed; passed = passed->next)
        if (passed->activated)
            will_add(will, "activated", passed->fd, SLICE(""));
}

void passed_bequeath_socket(struct will *will, const struct address *address, int fd)
{
    will_add(will, "socket", fd, slice_from(address_format(address).text));
}
