/* A yardstick for the proxies: one read and one write each way, and no parsing.
 *
 *   relay FILE
 *
 * FILE holds the port to listen on and the origin's. Each client gets an upstream connection of its own.
 * Writes block, so this is only fit for messages that a socket's buffer holds. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 4096, MESSAGE_BYTES = 16384, EVENTS_PER_TURN = 256 };
enum { NOT_DIALLED = -1, GONE = -2 };

static int partners[MAX_DESCRIPTORS];
static struct sockaddr_in origin_address;
static int epoll_fd;

static struct sockaddr_in loopback(unsigned long port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Takes the descriptor, and closes it on failure. */
static bool socket_watch(int fd, int partner)
{
    int on = 1;
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (fd < 0)
        return false;
    if (fd >= MAX_DESCRIPTORS || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        close(fd);
        return false;
    }
    partners[fd] = partner;
    return true;
}

/* The partner closes on an event of its own, so no event of this turn names a closed descriptor. */
static void socket_close(int fd)
{
    int partner = partners[fd];
    if (partner >= 0) {
        partners[partner] = GONE;
        shutdown(partner, SHUT_RDWR);
    }
    close(fd);
}

static int origin_dial(int client_fd)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0)
        return GONE;
    if (connect(fd, (const struct sockaddr *)&origin_address, sizeof origin_address) != 0) {
        close(fd);
        return GONE;
    }
    return socket_watch(fd, client_fd) ? fd : GONE;
}

static void socket_relay(int fd)
{
    static char message[MESSAGE_BYTES];
    ssize_t length = recv(fd, message, sizeof message, 0);
    if (length > 0 && partners[fd] == NOT_DIALLED)
        partners[fd] = origin_dial(fd);
    if (length <= 0 || partners[fd] < 0 ||
        send(partners[fd], message, (size_t)length, MSG_NOSIGNAL) != length)
        socket_close(fd);
}

static bool addresses_read(const char *path, struct sockaddr_in *own_address)
{
    char line[32], *rest = NULL;
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool has_line = fgets(line, sizeof line, file) != NULL;
    (void)fclose(file);
    if (!has_line)
        return false;
    *own_address = loopback(strtoul(line, &rest, 10));
    origin_address = loopback(strtoul(rest, NULL, 10));
    return true;
}

int main(int argc, char **argv)
{
    struct sockaddr_in address;
    if (argc != 2 || !addresses_read(argv[1], &address)) {
        (void)fputs("usage: relay FILE, which holds two ports\n", stderr);
        return 2;
    }
    epoll_fd = epoll_create1(0);
    int listener_fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (listener_fd < 0 || bind(listener_fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener_fd, MAX_DESCRIPTORS) != 0 || !socket_watch(listener_fd, GONE)) {
        perror("relay");
        return 1;
    }
    for (;;) {
        struct epoll_event events[EVENTS_PER_TURN];
        int count = epoll_wait(epoll_fd, events, EVENTS_PER_TURN, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == listener_fd)
                socket_watch(accept(listener_fd, NULL, NULL), NOT_DIALLED);
            else
                socket_relay(events[i].data.fd);
        }
    }
}
