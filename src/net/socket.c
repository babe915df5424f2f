#include "net/socket.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/file.h"
#include "base/macros.h"
#include "loop/loop.h"
#include "loop/thread_index.h"

enum { KEEPALIVE_PROBES = 3, DEFER_SECONDS = 1 };

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int open_socket(const struct address *address, int type)
{
    return socket(address->any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int socket_open_to_bind(struct address *address, int type)
{
    int fd = open_socket(address, type);

    if (fd < 0 && errno == EAFNOSUPPORT && address->every) {
        address_from_host(address, "0.0.0.0", address_port(address));
        return open_socket(address, type);
    }
    if (fd >= 0 && address->any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, !address->every);
    return fd;
}

static int start_connecting(const struct address *address, bool no_delay)
{
    int fd = open_socket(address, SOCK_STREAM);

    if (loop_current() && thread_is_worker())
        fd = descriptor_for_request(fd);
    if (fd < 0)
        return -1;
    if (no_delay && address->any.sa_family != AF_UNIX)
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(fd, &address->any, address->length) == 0 || errno == EINPROGRESS)
        return fd;
    file_close(fd);
    return -1;
}

int socket_connect(const struct address *address)
{
    return start_connecting(address, true);
}

/* Within one machine the handshake is over when connect returns, though for TCP only a second call says so.
 */
int socket_connect_eagerly(const struct address *address, bool writes_once, bool *connected)
{
    int fd = start_connecting(address, !writes_once);

    if (fd < 0)
        return -1;
    *connected = address->any.sa_family == AF_UNIX || connect(fd, &address->any, address->length) == 0;
    if (*connected || errno == EALREADY)
        return fd;
    file_close(fd);
    return -1;
}

static void remove_stale_file(const struct address *address)
{
    struct stat status;

    if (lstat(address->local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;

    int probe = socket_connect(address);
    if (probe < 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
    file_close(probe);
}

void socket_share(int fd, bool shared)
{
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, shared);
}

bool socket_adjust(int fd, const struct address *address, const struct listen_options *options)
{
    if (address->any.sa_family == AF_UNIX)
        return chmod(address->local.sun_path, options->mode) == 0 && listen(fd, options->backlog) == 0;

    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, options->deferred ? DEFER_SECONDS : 0);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, options->keepalive_ms != UNLIMITED);
    if (options->keepalive_ms != UNLIMITED) {
        int seconds = (int)(options->keepalive_ms / 1000);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, GREATER(seconds / KEEPALIVE_PROBES, 1));
        set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    }
    return listen(fd, options->backlog) == 0;
}

int socket_listen(const struct address *wanted, const struct listen_options *options)
{
    struct address address = *wanted;
    int fd = socket_open_to_bind(&address, SOCK_STREAM);

    if (fd < 0)
        return -1;
    if (address.any.sa_family == AF_UNIX) {
        remove_stale_file(&address);
    } else {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        socket_share(fd, options->shared);
    }
    if (bind(fd, &address.any, address.length) == 0 && socket_adjust(fd, &address, options))
        return fd;
    file_close(fd);
    return -1;
}

int socket_error(int fd)
{
    int error = 0;
    socklen_t length = sizeof error;

    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) == 0 ? error : errno;
}

bool socket_is_unix(int fd)
{
    int family = AF_UNSPEC;
    socklen_t length = sizeof family;

    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &length) == 0 && family == AF_UNIX;
}

void socket_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

uint64_t socket_send_silence_ms(int fd)
{
    struct tcp_info info;
    socklen_t length = sizeof info;

    /* Retransmissions count as data sent, and are no sign of life. */
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0 || info.tcpi_retransmits)
        return UNLIMITED;
    return info.tcpi_last_data_sent;
}

size_t socket_undelivered_bytes(int fd)
{
    int bytes;

    return ioctl(fd, TIOCOUTQ, &bytes) == 0 ? (size_t)bytes : 0;
}

size_t socket_send_room(int fd)
{
    uint32_t memory[SK_MEMINFO_VARS];
    socklen_t length = sizeof memory;

    if (getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &length) != 0)
        return 0;

    /* TCP counts in the first, and a unix socket in the second. */
    uint32_t used = GREATER(memory[SK_MEMINFO_WMEM_QUEUED], memory[SK_MEMINFO_WMEM_ALLOC]);
    return memory[SK_MEMINFO_SNDBUF] - LESSER(used, memory[SK_MEMINFO_SNDBUF]);
}

bool socket_error_is_ours(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
           error == EADDRNOTAVAIL;
}

size_t socket_accept_queue(int fd)
{
    struct tcp_info info;
    socklen_t length = sizeof info;

    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 ? info.tcpi_unacked : 1;
}
