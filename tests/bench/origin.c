/* The backend behind every contender: as cheap as possible, since it shares a core with the load.
 *
 *   origin LISTENING_FD COUNTERS_FD DELAY_MS
 *
 * /bytes/N answers N bytes, /slow/N spreads them over 50 ms, and /echo answers the head that arrived.
 * /text/N answers the last N bytes of some log-like JSON, which gzip shrinks to about a quarter.
 * /cached/N/ANYTHING answers N bytes that may be stored for a day; no other answer may.
 * /hold is counted and never answered. A request body is read and dropped.
 * With a delay other than 0, each response is held back for that long, and then sent whole.
 * Anything else, a chunked body included, closes the connection and so voids the run. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { INPUT_BYTES = 16384, HEAD_BYTES = 512, MAX_BODY_BYTES = 4 << 20, EVENTS_PER_TURN = 256 };
enum { SLOW_PAUSES = 5, PAUSE_MS = 10 };

/* Shared memory, which rig.py reads without disturbing the load. */
struct counters {
    uint64_t requests;
    uint64_t connections;
};

struct connection {
    int fd;
    uint32_t awaited_events;
    size_t input_length;
    size_t request_head_length; /* 0 until the head is whole */
    size_t request_body_left;
    struct iovec output[2]; /* what is left of the response's head and body */
    size_t withheld_bytes;  /* of a slow body, beyond those in output */
    unsigned pauses_left;
    int64_t resume_ms;
    struct connection *next_paused;
    char response_head[HEAD_BYTES];
    char input[INPUT_BYTES];
};

enum step { STEP_READ, STEP_WRITE, STEP_PAUSE, STEP_CLOSE };

static volatile struct counters *counters;
static char filler[MAX_BODY_BYTES], prose[MAX_BODY_BYTES];
static int epoll_fd;
static long delay_ms;

/* All pauses are equally long, so this queue is in the order of their ends. */
static struct connection *first_paused, *last_paused;

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static const char *skip_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncasecmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* Returns false for a body whose length is not declared. */
static bool request_read_framing(struct connection *connection)
{
    const char *end = connection->input + connection->request_head_length;
    const char *line = connection->input;
    while (line && line < end) {
        const char *value = skip_prefix(line, "content-length:");
        if (value)
            connection->request_body_left = strtoul(value, NULL, 10);
        else if (skip_prefix(line, "transfer-encoding:"))
            return false;
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        line = newline ? newline + 1 : NULL;
    }
    return true;
}

static enum step request_finish(struct connection *connection)
{
    connection->input_length = 0;
    connection->request_head_length = 0;
    counters->requests++;
    return STEP_READ;
}

static void prose_write(void)
{
    static const char *const words[] = {"order",  "basket",  "shipped", "invoice",  "customer", "refund",
                                        "the",    "pending", "of",      "address",  "payment",  "was",
                                        "parcel", "to",      "stock",   "warehouse"};
    uint64_t state = 1;
    for (size_t length = 0; length < sizeof prose;) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        length += (size_t)snprintf(
            prose + length, sizeof prose - length, "{\"id\":%u,\"kind\":\"%s\",\"note\":\"%s %s %s %s\"}\n",
            (unsigned)(state >> 20 & 0xfffff), words[state >> 60], words[state >> 56 & 15],
            words[state >> 52 & 15], words[state >> 48 & 15], words[state >> 44 & 15]);
    }
}

static bool response_choose_body(struct connection *connection, struct iovec *body)
{
    const char *target = memchr(connection->input, ' ', connection->request_head_length);
    if (!target)
        return false;
    if (skip_prefix(target, " /echo ")) {
        *body = (struct iovec){connection->input, connection->request_head_length};
        return true;
    }
    const char *size = skip_prefix(target, " /bytes/");
    bool is_text = !size && (size = skip_prefix(target, " /text/"));
    if (!size)
        size = skip_prefix(target, " /cached/");
    if (!size) {
        size = skip_prefix(target, " /slow/");
        connection->pauses_left = SLOW_PAUSES;
    }
    if (!size)
        return false;
    size_t length = strtoul(size, NULL, 10);
    if (length > MAX_BODY_BYTES)
        return false;
    *body = (struct iovec){is_text ? prose + MAX_BODY_BYTES - length : filler, length};
    return true;
}

static void response_release_piece(struct connection *connection)
{
    size_t length = connection->withheld_bytes / (connection->pauses_left + 1);
    connection->output[1].iov_len = length;
    connection->withheld_bytes -= length;
}

static enum step response_write(struct connection *connection)
{
    struct msghdr message = {.msg_iov = connection->output, .msg_iovlen = 2};
    ssize_t result = sendmsg(connection->fd, &message, MSG_NOSIGNAL);
    if (result < 0)
        return errno == EAGAIN ? STEP_WRITE : STEP_CLOSE;
    size_t sent = (size_t)result;
    for (struct iovec *piece = connection->output; piece < connection->output + 2; piece++) {
        size_t taken = sent < piece->iov_len ? sent : piece->iov_len;
        *piece = (struct iovec){(char *)piece->iov_base + taken, piece->iov_len - taken};
        sent -= taken;
    }
    if (connection->output[0].iov_len + connection->output[1].iov_len > 0)
        return STEP_WRITE;
    if (connection->pauses_left > 0)
        return STEP_PAUSE;
    return request_finish(connection);
}

/* A cache reckons a response's age from it. */
static const char *date_now(void)
{
    static char text[sizeof "Mon, 01 Jan 2024 00:00:00 GMT"];
    static time_t written;
    time_t now = time(NULL);
    struct tm parts;
    if (now != written && strftime(text, sizeof text, "%a, %d %b %Y %T GMT", gmtime_r(&now, &parts)))
        written = now;
    return text;
}

static enum step response_start(struct connection *connection)
{
    if (skip_prefix(connection->input, "GET /hold "))
        return request_finish(connection);
    if (!response_choose_body(connection, &connection->output[1]))
        return STEP_CLOSE;
    bool storable = skip_prefix(connection->input, "GET /cached/");
    int length = snprintf(connection->response_head, sizeof connection->response_head,
                          "HTTP/1.1 200 OK\r\n"
                          "Server: origin\r\n"
                          "Date: %s\r\n"
                          "Content-Type: application/json; charset=utf-8\r\n"
                          "Content-Length: %zu\r\n"
                          "Cache-Control: %s\r\n"
                          "ETag: \"5f3c9a1e7b2d4c60\"\r\n"
                          "%s\r\n",
                          date_now(), connection->output[1].iov_len,
                          storable ? "public, max-age=86400" : "private, max-age=0",
                          storable ? "" : "Vary: Accept-Encoding\r\n");
    connection->output[0] = (struct iovec){connection->response_head, (size_t)length};
    connection->withheld_bytes = connection->output[1].iov_len;
    if (delay_ms) {
        connection->pauses_left = 1;
        return STEP_PAUSE;
    }
    response_release_piece(connection);
    return response_write(connection);
}

/* The head stays in the buffer for /echo, and pieces of the body overwrite each other behind it. */
static enum step request_drop_body(struct connection *connection)
{
    size_t arrived = connection->input_length - connection->request_head_length;
    if (arrived > connection->request_body_left)
        return STEP_CLOSE;
    connection->request_body_left -= arrived;
    connection->input_length = connection->request_head_length;
    return connection->request_body_left > 0 ? STEP_READ : response_start(connection);
}

static enum step request_read(struct connection *connection)
{
    ssize_t result = recv(connection->fd, connection->input + connection->input_length,
                          sizeof connection->input - connection->input_length, 0);
    if (result <= 0)
        return result < 0 && errno == EAGAIN ? STEP_READ : STEP_CLOSE;
    connection->input_length += (size_t)result;
    if (connection->request_head_length == 0) {
        const char *end = memmem(connection->input, connection->input_length, "\r\n\r\n", 4);
        if (!end)
            return STEP_READ;
        connection->request_head_length = (size_t)(end - connection->input) + 4;
        if (!request_read_framing(connection))
            return STEP_CLOSE;
    }
    return request_drop_body(connection);
}

static bool connection_await(struct connection *connection, uint32_t events)
{
    if (events == connection->awaited_events)
        return true;
    int operation = connection->awaited_events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = connection};
    connection->awaited_events = events;
    return epoll_ctl(epoll_fd, operation, connection->fd, &event) == 0;
}

/* A paused connection is not watched, so nothing frees it while it is in the queue. */
static void connection_pause(struct connection *connection)
{
    if (connection->awaited_events)
        epoll_ctl(epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
    connection->awaited_events = 0;
    connection->resume_ms = now_ms() + (delay_ms ? delay_ms : PAUSE_MS);
    connection->next_paused = NULL;
    *(first_paused ? &last_paused->next_paused : &first_paused) = connection;
    last_paused = connection;
}

static void connection_proceed(struct connection *connection, enum step step)
{
    if (step == STEP_PAUSE) {
        connection_pause(connection);
        return;
    }
    if (step != STEP_CLOSE && connection_await(connection, step == STEP_WRITE ? EPOLLOUT : EPOLLIN))
        return;
    close(connection->fd);
    free(connection);
}

static void connection_serve(struct connection *connection)
{
    bool writing = connection->awaited_events == EPOLLOUT;
    connection_proceed(connection, writing ? response_write(connection) : request_read(connection));
}

/* Returns the milliseconds until the next pause ends, or -1 if there is none. */
static int paused_resume(void)
{
    while (first_paused) {
        struct connection *connection = first_paused;
        int64_t left_ms = connection->resume_ms - now_ms();
        if (left_ms > 0)
            return (int)left_ms;
        first_paused = connection->next_paused;
        connection->pauses_left--;
        response_release_piece(connection);
        connection_proceed(connection, response_write(connection));
    }
    return -1;
}

static void listener_accept(int listener_fd)
{
    int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK);
    if (fd < 0)
        return;
    counters->connections++;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    connection->fd = fd;
    connection_serve(connection);
}

static bool origin_set_up(int listener_fd, int counters_fd)
{
    int on = 1;
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = NULL};
    memset(filler, 'x', sizeof filler);
    prose_write();
    counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, counters_fd, 0);
    epoll_fd = epoll_create1(0);
    return counters != MAP_FAILED && epoll_fd >= 0 &&
           setsockopt(listener_fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           epoll_ctl(epoll_fd, EPOLL_CTL_ADD, listener_fd, &event) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        (void)fputs("usage: origin LISTENING_FD COUNTERS_FD DELAY_MS\n", stderr);
        return 2;
    }
    int listener_fd = (int)strtol(argv[1], NULL, 10);
    delay_ms = strtol(argv[3], NULL, 10);
    if (!origin_set_up(listener_fd, (int)strtol(argv[2], NULL, 10))) {
        perror("origin");
        return 1;
    }
    for (;;) {
        struct epoll_event events[EVENTS_PER_TURN];
        int count = epoll_wait(epoll_fd, events, EVENTS_PER_TURN, paused_resume());
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                connection_serve(events[i].data.ptr);
            else
                listener_accept(listener_fd);
        }
    }
}
