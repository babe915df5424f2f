/*
 * The resolver is closed until a lookup begins, which opens c-ares's channel. While it is open, c-ares is
 * called when one of its sockets is ready or its timeout comes. The upkeep task follows each call, and sets
 * the next timeout or, if no lookup is pending, closes the channel.
 *
 * A lookup is PENDING, and then for good FOUND, ABSENT or FAILED. It is freed once it has both ended and been
 * released, in either order.
 */
#include "dns/resolver.h"

/* What replaces the calls that later versions deprecate does not exist in 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <stdio.h>
#include <stdlib.h>

#include "loop/timer.h"
#include "loop/watcher.h"

/* The timeout doubles with each try, so a silent server is given up after 3.5 s. */
enum { FIRST_TIMEOUT_MS = 500, TRIES = 3 };

static void on_timeout(struct timer *timer);
static void upkeep(struct task *task);

static struct {
    ares_channel channel;
    size_t pending;
    char servers[MOST_NAME_SERVERS * sizeof(struct address_text)];
    struct watcher sockets[MOST_NAME_SERVERS * 2]; /* UDP and TCP; one that watches nothing is free */
    struct timer timeout;
    struct task upkeep;
} resolver = {.timeout.expire = on_timeout, .upkeep.run = upkeep};

static void process(ares_socket_t readable, ares_socket_t writable)
{
    ares_process_fd(resolver.channel, readable, writable);
    task_wake(&resolver.upkeep);
}

static void on_timeout(struct timer *timer)
{
    (void)timer;
    process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

static void on_ready(struct watcher *watcher, int events)
{
    int fd = watcher_fd(watcher);

    process(events & (WATCH_READ | WATCH_FAILED) ? fd : ARES_SOCKET_BAD,
            events & WATCH_WRITE ? fd : ARES_SOCKET_BAD);
}

/* A socket that finds no watcher is never read, and its queries time out. */
static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable)
{
    int events = (readable ? WATCH_READ : 0) | (writable ? WATCH_WRITE : 0);
    struct watcher *spare = NULL;

    (void)context;
    for (size_t i = 0; i < COUNT_OF(resolver.sockets); i++) {
        struct watcher *watcher = &resolver.sockets[i];
        if (!watcher_events(watcher)) {
            spare = watcher;
        } else if (watcher_fd(watcher) == fd) {
            watcher_set(watcher, events);
            return;
        }
    }
    if (spare) {
        watcher_init(spare, fd, on_ready);
        watcher_set(spare, events);
    }
}

static void upkeep(struct task *task)
{
    struct timeval wait = {.tv_sec = 1}, room;

    (void)task;
    if (!resolver.pending) {
        resolver_close();
        return;
    }
    wait = *ares_timeout(resolver.channel, &wait, &room);
    timer_start(&resolver.timeout, (uint64_t)wait.tv_sec * 1000 + (uint64_t)wait.tv_usec / 1000 + 1);
}

static int open_channel(void)
{
    char hosts_file_first[] = "fb";
    struct ares_options options = {.timeout = FIRST_TIMEOUT_MS,
                                   .tries = TRIES,
                                   .lookups = hosts_file_first,
                                   .sock_state_cb = on_socket_state};
    int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB;
    ares_channel channel;

    if (resolver.channel)
        return ARES_SUCCESS;
    int status = ares_init_options(&channel, &options, given);
    if (status != ARES_SUCCESS)
        return status;
    if (resolver.servers[0])
        status = ares_set_servers_ports_csv(channel, resolver.servers);
    if (status == ARES_SUCCESS)
        resolver.channel = channel;
    else
        ares_destroy(channel);
    return status;
}

void resolver_close(void)
{
    if (!resolver.channel)
        return;
    ares_destroy(resolver.channel);
    resolver.channel = NULL;
    timer_stop(&resolver.timeout);
    task_cancel(&resolver.upkeep);
}

bool resolver_set_servers(const struct address *servers, size_t count)
{
    char text[sizeof resolver.servers] = "";
    size_t length = 0;

    for (size_t i = 0; i < LESSER(count, MOST_NAME_SERVERS); i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? "," : "",
                                   address_format(&servers[i]).text);
    if (strcmp(text, resolver.servers) == 0)
        return false;
    memcpy(resolver.servers, text, sizeof text);
    resolver_close();
    return true;
}

/* c-ares cannot cancel one query, so a pending lookup is only disowned, and freed when it ends. */
void lookup_release(struct lookup *lookup)
{
    if (!lookup)
        return;
    lookup->task = NULL;
    if (lookup->state == LOOKUP_PENDING)
        return;
    for (size_t i = 0; lookup->services && i < lookup->count; i++)
        free(lookup->services[i].target);
    free(lookup->services);
    free(lookup->addresses);
    free(lookup);
}

static void note_status(struct lookup *lookup, int status)
{
    if (status == ARES_SUCCESS && lookup->count) {
        lookup->state = LOOKUP_FOUND;
    } else if (status == ARES_SUCCESS || status == ARES_ENODATA || status == ARES_ENOTFOUND ||
               status == ARES_EBADNAME) {
        lookup->state = LOOKUP_ABSENT;
        lookup->why = "there is no such record";
    } else {
        lookup->state = LOOKUP_FAILED;
        /* c-ares 1.18 has one status for a closed port, REFUSED and SERVFAIL. */
        lookup->why = status == ARES_ECONNREFUSED ? "the name server refused or failed"
                      : status == ARES_ETIMEOUT   ? "no name server answered in time"
                                                  : ares_strerror(status);
    }
}

static void lookup_end(struct lookup *lookup, int status)
{
    resolver.pending--;
    note_status(lookup, status);
    if (lookup->task)
        task_wake(lookup->task);
    else
        lookup_release(lookup);
}

static struct lookup *lookup_begin(struct task *task)
{
    struct lookup *lookup = malloc(sizeof *lookup);

    if (!lookup)
        return NULL;
    *lookup = (struct lookup){.state = LOOKUP_PENDING, .ttl_ms = UNLIMITED, .task = task};
    int status = open_channel();
    if (status == ARES_SUCCESS) {
        resolver.pending++;
        task_wake(&resolver.upkeep);
    } else {
        note_status(lookup, status);
        task_wake(task);
    }
    return lookup;
}

/* RFC 2181 reads a TTL with its top bit set as 0. */
static void note_ttl(struct lookup *lookup, int32_t seconds)
{
    lookup->ttl_ms = LESSER(lookup->ttl_ms, (uint64_t)GREATER(seconds, 0) * 1000);
}

static int read_addresses(struct lookup *lookup, const struct ares_addrinfo *answer)
{
    size_t count = 0;

    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next)
        count++;
    if (!count)
        return ARES_ENODATA;
    if (!(lookup->addresses = calloc(count, sizeof *lookup->addresses)))
        return ARES_ENOMEM;
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next) {
        struct address *address = &lookup->addresses[lookup->count++];
        address->length = node->ai_family == AF_INET ? sizeof address->ipv4 : sizeof address->ipv6;
        memcpy(address, node->ai_addr, address->length);
        note_ttl(lookup, node->ai_ttl);
    }
    for (const struct ares_addrinfo_cname *alias = answer->cnames; alias; alias = alias->next)
        note_ttl(lookup, alias->ttl);
    return ARES_SUCCESS;
}

static void on_addresses(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    struct lookup *lookup = context;

    if (status == ARES_SUCCESS)
        status = read_addresses(lookup, answer);
    if (answer)
        ares_freeaddrinfo(answer);
    lookup->timed_out = timeouts > 0;
    lookup_end(lookup, status);
}

static struct lookup *find_addresses(const char *name, uint16_t port, struct task *task)
{
    struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT | ARES_AI_NUMERICSERV | ARES_AI_ENVHOSTS,
                                        .ai_family = AF_UNSPEC,
                                        .ai_socktype = SOCK_STREAM};
    struct lookup *lookup = lookup_begin(task);
    char service[sizeof "65535"];

    if (!lookup || lookup->state != LOOKUP_PENDING)
        return lookup;
    snprintf(service, sizeof service, "%u", port);
    ares_getaddrinfo(resolver.channel, name, service, &hints, on_addresses, lookup);
    /* Only the hosts file answers at once, and its TTL of 0 means nothing. */
    if (lookup->state == LOOKUP_FOUND && lookup->ttl_ms == 0)
        lookup->ttl_ms = UNLIMITED;
    return lookup;
}

/* A minimal container may have no hosts file, and localhost is loopback all the same. */
struct lookup *resolver_find_addresses(const char *name, uint16_t port, struct task *task)
{
    struct lookup *lookup = find_addresses(name, port, task);

    if (!lookup || lookup->state == LOOKUP_FOUND || strcmp(name, "localhost") != 0)
        return lookup;
    lookup_release(lookup);
    return find_addresses("127.0.0.1", port, task);
}

static unsigned read_16(const unsigned char *bytes)
{
    return (unsigned)bytes[0] << 8 | bytes[1];
}

/* Returns the offset behind the name at `at`, which may lie beyond the message. */
static size_t skip_name(const unsigned char *message, size_t length, size_t at)
{
    while (at < length && message[at] && message[at] < NS_CMPRSFLGS)
        at += 1U + message[at];
    return at + (at < length && message[at] ? 2 : 1);
}

/* ares_parse_srv_reply drops the TTLs. It has already checked the header, and that there is one question. */
static void read_ttls(struct lookup *lookup, const unsigned char *message, size_t length)
{
    enum { ANSWER_COUNT_AT = 6, TTL_AT = 4, DATA_LENGTH_AT = 8 };
    size_t at = skip_name(message, length, NS_HFIXEDSZ) + NS_QFIXEDSZ;

    for (unsigned left = read_16(message + ANSWER_COUNT_AT); left; left--) {
        at = skip_name(message, length, at);
        if (at + NS_RRFIXEDSZ > length)
            return;
        const unsigned char *record = message + at;
        note_ttl(lookup, (int32_t)(read_16(record + TTL_AT) << 16 | read_16(record + TTL_AT + 2)));
        at += NS_RRFIXEDSZ + read_16(record + DATA_LENGTH_AT);
    }
}

static int compare_services(const void *left, const void *right)
{
    const struct service *a = left, *b = right;
    int order = a->priority != b->priority ? a->priority - b->priority : strcmp(a->target, b->target);

    return order ? order : a->port - b->port;
}

/* A target of "." says that the service is not offered. */
static bool is_offered(const struct ares_srv_reply *reply)
{
    return reply->port && reply->host[0] && strcmp(reply->host, ".") != 0;
}

static int read_services(struct lookup *lookup, const struct ares_srv_reply *replies)
{
    size_t count = 0;

    for (const struct ares_srv_reply *reply = replies; reply; reply = reply->next)
        count++;
    if (!count)
        return ARES_ENODATA;
    if (!(lookup->services = calloc(count, sizeof *lookup->services)))
        return ARES_ENOMEM;
    for (const struct ares_srv_reply *reply = replies; reply; reply = reply->next) {
        if (!is_offered(reply))
            continue;
        char *target = strdup(reply->host);
        if (!target)
            return ARES_ENOMEM;
        lookup->services[lookup->count++] =
            (struct service){target, reply->port, reply->priority, reply->weight};
    }
    qsort(lookup->services, lookup->count, sizeof *lookup->services, compare_services);
    return ARES_SUCCESS;
}

static void on_services(void *context, int status, int timeouts, unsigned char *message, int length)
{
    struct lookup *lookup = context;
    struct ares_srv_reply *replies = NULL;

    (void)timeouts;
    if (status == ARES_SUCCESS)
        status = ares_parse_srv_reply(message, length, &replies);
    if (status == ARES_SUCCESS) {
        read_ttls(lookup, message, (size_t)length);
        status = read_services(lookup, replies);
        ares_free_data(replies);
    }
    lookup_end(lookup, status);
}

struct lookup *resolver_find_services(const char *name, struct task *task)
{
    struct lookup *lookup = lookup_begin(task);

    if (lookup && lookup->state == LOOKUP_PENDING)
        ares_search(resolver.channel, name, ns_c_in, ns_t_srv, on_services, lookup);
    return lookup;
}
