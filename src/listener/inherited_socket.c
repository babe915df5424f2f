#include "listener/inherited_socket.h"

#include <fcntl.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "net/socket.h"
#include "process/handover.h"

static struct inherited_socket *sockets;

static void add(int fd, const struct address *address, bool activated, struct report *report)
{
    struct inherited_socket *inherited = malloc(sizeof *inherited);

    if (!inherited) {
        report_error(report, (struct origin){0}, "out of memory; free some");
        return;
    }
    *inherited = (struct inherited_socket){sockets, *address, fd, activated};
    sockets = inherited;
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

void inherited_sockets_collect(struct report *report)
{
    for (int i = 0, count = sd_listen_fds(true); i < count; i++)
        add_activated(SD_LISTEN_FDS_START + i, report);
}

void inherited_socket_add(int fd, const struct address *address, struct report *report)
{
    add(fd, address, false, report);
}

static bool is_wildcard(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->ipv4.sin_addr.s_addr == INADDR_ANY;
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr);
}

/* A unit may spell ":80" as one socket for both families or as one for each, and "[::]:80" as the former. */
static bool stands_in(const struct inherited_socket *inherited, const struct address *wanted)
{
    const struct address *given = &inherited->address;

    if (address_equal(given, wanted))
        return true;
    return inherited->activated && is_wildcard(given) && is_wildcard(wanted) &&
           address_port(given) == address_port(wanted) &&
           (wanted->every || wanted->any.sa_family == given->any.sa_family);
}

const struct inherited_socket *inherited_socket_find(const struct address *address,
                                                     const struct inherited_socket *previous)
{
    const struct inherited_socket *inherited = previous ? previous->next : sockets;

    while (inherited && !stands_in(inherited, address))
        inherited = inherited->next;
    return inherited;
}

bool inherited_sockets_share(const struct address *address, bool shared)
{
    bool found = false;

    for (const struct inherited_socket *inherited = sockets; inherited; inherited = inherited->next) {
        if (inherited->activated || address_equal(&inherited->address, address) ||
            !address_overlaps(&inherited->address, address))
            continue;
        socket_share(inherited->fd,
                     shared || inherited_socket_find(&inherited->address,
                                                     inherited_socket_find(&inherited->address, NULL)));
        found = true;
    }
    return found;
}

void inherited_sockets_release(const struct listener_set *current)
{
    for (struct inherited_socket **place = &sockets, *inherited; (inherited = *place);) {
        if (inherited->activated) {
            place = &inherited->next;
            continue;
        }
        if (inherited->address.any.sa_family == AF_UNIX && !listener_set_find(current, &inherited->address))
            unlink(inherited->address.local.sun_path);
        close(inherited->fd);
        *place = inherited->next;
        free(inherited);
    }
}

/* Whether in use or not: a later config may want one, and systemd passes them only once. */
static void save_activated(struct handover *handover)
{
    for (const struct inherited_socket *inherited = sockets; inherited; inherited = inherited->next)
        if (inherited->activated)
            handover_add(handover, inherited->fd, SLICE(""));
}

static void restore_activated(struct handover_record record, struct report *report)
{
    add_activated(record.fd, report);
}

HANDOVER_KIND(activated_kind, .name = "activated", .rank = 2, .save = save_activated,
              .restore = restore_activated)
