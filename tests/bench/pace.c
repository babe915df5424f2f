/* Sends requests at even intervals, and times each from when it was due.
 *
 *   pace PORT CONNECTIONS PER_SECOND COUNT REQUEST
 *
 * Writes a uint32_t for each request: nanoseconds until the last byte of a 200, or else LOST. A request
 * that finds every connection busy waits, and the wait counts. None is sent twice.
 *
 * Waking from a sleep takes longer than a proxy does, so this polls, and yields to the origin in between. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define LOST UINT32_MAX
#define SECOND_NS INT64_C(1000000000)

enum { MAX_CONNECTIONS = 1024, INPUT_BYTES = 2048, PATIENCE_SECONDS = 3, IDLE = -1 };

struct connection {
    int fd;       /* -1 after a refusal */
    long request; /* its number, or IDLE */
    size_t input_length;
    char input[INPUT_BYTES];
};

static struct connection connections[MAX_CONNECTIONS];
static struct sockaddr_in address = {.sin_family = AF_INET};
static long connection_count, per_second, finished;
static uint32_t *samples;
static int64_t start_ns;
static int epoll_fd;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static int64_t due_ns(long request)
{
    return start_ns + request * SECOND_NS / per_second;
}

static void connection_dial(struct connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = socket(AF_INET, SOCK_STREAM, 0);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    if (connection->fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, connection->fd, &event) != 0)
        err(1, "socket");
    if (connect(connection->fd, (struct sockaddr *)&address, sizeof address) != 0) {
        close(connection->fd);
        connection->fd = -1;
    }
}

static void connection_finish(struct connection *connection, bool answered)
{
    if (connection->request != IDLE) {
        int64_t waited_ns = now_ns() - due_ns(connection->request);
        if (answered && waited_ns < LOST)
            samples[connection->request] = (uint32_t)waited_ns;
        finished++;
    }
    connection->request = IDLE;
    connection->input_length = 0;
}

static void connection_drop(struct connection *connection)
{
    connection_finish(connection, false);
    connection_dial(connection);
}

static void connection_send(struct connection *connection, long request, const char *text)
{
    if (connection->fd < 0)
        connection_dial(connection);
    connection->request = request;
    size_t length = strlen(text);
    if (send(connection->fd, text, length, MSG_NOSIGNAL) != (ssize_t)length)
        connection_drop(connection);
}

static void connection_read(struct connection *connection)
{
    static const char length_field[] = "\r\ncontent-length:", success[] = "HTTP/1.1 200 ";
    char *input = connection->input;
    size_t room = INPUT_BYTES - 1 - connection->input_length;
    ssize_t count = recv(connection->fd, input + connection->input_length, room, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count <= 0) {
        connection_drop(connection);
        return;
    }
    connection->input_length += count;
    input[connection->input_length] = '\0';
    const char *head_end = strstr(input, "\r\n\r\n"), *field = strcasestr(input, length_field);
    if (!head_end || !field || strlen(head_end + 4) < strtoul(field + strlen(length_field), NULL, 10))
        return;
    connection_finish(connection, strncmp(input, success, strlen(success)) == 0);
    if (strcasestr(input, "\r\nconnection: close"))
        connection_dial(connection);
}

/* Takes them in turn, so that all stay in use. */
static struct connection *next_idle(void)
{
    static long turn;
    for (long tried = 0; tried < connection_count; tried++) {
        struct connection *connection = &connections[turn++ % connection_count];
        if (connection->request == IDLE)
            return connection;
    }
    return NULL;
}

static void run(long count, const char *text)
{
    start_ns = now_ns();
    int64_t end_ns = due_ns(count) + PATIENCE_SECONDS * SECOND_NS;
    for (long sent = 0; finished < count && now_ns() < end_ns;) {
        struct epoll_event events[MAX_CONNECTIONS];
        int ready = epoll_wait(epoll_fd, events, MAX_CONNECTIONS, 0);
        for (int index = 0; index < ready; index++)
            connection_read(events[index].data.ptr);
        struct connection *idle = sent < count && now_ns() >= due_ns(sent) ? next_idle() : NULL;
        if (idle)
            connection_send(idle, sent++, text);
        else
            sched_yield();
    }
}

static long positive(const char *text, long maximum)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > maximum)
        errx(2, "'%s' is not a number from 1 to %ld", text, maximum);
    return value;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: pace PORT CONNECTIONS PER_SECOND COUNT REQUEST");
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(positive(argv[1], UINT16_MAX));
    connection_count = positive(argv[2], MAX_CONNECTIONS);
    per_second = positive(argv[3], 1000000);
    long count = positive(argv[4], 100000000);
    samples = malloc(count * sizeof *samples);
    epoll_fd = epoll_create1(0);
    if (!samples || epoll_fd < 0)
        err(1, "cannot start");
    for (long request = 0; request < count; request++)
        samples[request] = LOST;
    for (long index = 0; index < connection_count; index++) {
        connections[index] = (struct connection){.fd = -1, .request = IDLE};
        connection_dial(&connections[index]);
    }
    run(count, argv[5]);
    return fwrite(samples, sizeof *samples, count, stdout) != (size_t)count || fflush(stdout) != 0;
}
