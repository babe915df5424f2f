/*
 * A client's connection, whatever it speaks, on the worker that adopted it. Between requests this struct is
 * all the memory that it holds. A codec drives it by setting `task.run`, and ends it with one of the
 * client_close calls.
 */
#pragma once

#include "loop/timer.h"
#include "net/connection.h"
#include "net/ip.h"

struct client;
struct stream;

struct listener_limits {
    uint64_t header_timeout_ms, body_timeout_ms, send_timeout_ms, idle_timeout_ms;
    uint64_t min_rate, max_header_size, max_requests;
};

/* One worker's side of one listening address. It outlives its clients, and a reload updates it in place. */
struct listener {
    struct listener_limits limits;
    /* Takes over a stream whose head is ready or has failed. Returns its new owner, or NULL to refuse. */
    struct task *(*serve)(struct client *client, struct stream *stream);
    /* Called after each client has been closed and freed. */
    void (*left)(struct listener *listener);
    bool closing; /* no connection is kept after its request */
};

/* Something that is kept for one client alone. `cut` is called when the client closes, and unties it. */
struct client_attachment {
    struct client_attachment *next; /* an older one */
    void (*cut)(struct client_attachment *attachment);
};

/* What only some listeners know of a client. */
struct client_details {
    struct ends ends;            /* the source's address alone, unless `relayed` */
    bool relayed;                /* the ends are those of a PROXY header */
    struct address_count *count; /* its place under max_connections_per_ip, or NULL */
};

enum client_state {
    CLIENT_IDLE,     /* between requests */
    CLIENT_EXPECTED, /* it owes a handshake or a head */
    CLIENT_BUSY,
    CLIENT_STATES,
};

struct client {
    struct connection connection;
    struct task task;
    struct timer timer; /* sets `expired` and wakes `task` */
    struct list link;
    struct listener *listener;
    void *codec; /* the codec's own */
    struct client_attachment *attachment;
    union {
        struct ip ip; /* read it with client_ip */
        struct client_details *details;
    };
    uint32_t requests;
    uint32_t since_ms;          /* in its state; while closing, since its pace was judged */
    uint32_t undelivered_bytes; /* at that time */
    uint8_t state;
    bool expired;
    bool evicted; /* its place is needed, so its close does not linger */
    bool has_details;
};

/* Each worker calls this first. */
void clients_init(void);

/* Takes over fd and wakes `run`. False if memory ran out; fd is then still the caller's. */
bool client_adopt(struct listener *listener, int fd, struct ip ip, void (*run)(struct task *));

static inline struct client *client_of(struct task *task)
{
    return CONTAINER_OF(task, struct client, task);
}

/* The peer's address, or the one in its PROXY header. */
static inline const struct ip *client_ip(const struct client *client)
{
    return client->has_details ? &client->details->ends.source : &client->ip;
}

/* Likewise, with the rest. It may ask the kernel. A unix socket is 127.0.0.1 with port 0. */
struct ends client_ends(const struct client *client);

/* Makes one if there is none. It goes with the client. NULL if memory ran out. */
struct client_details *client_open_details(struct client *client);

/* Cuts the oldest tether if the client has too many. */
void client_attach(struct client *client, struct client_attachment *attachment);
void client_detach(struct client *client, struct client_attachment *attachment);

/* Clears `expired` and starts the timer anew. */
void client_set_timeout(struct client *client, uint64_t delay_ms);

/* Between requests. The timer runs for idle_timeout, and `expired` may also ask it to make room. */
void client_rest(struct client *client);

/* Likewise for the rest of a head, and header_timeout. */
void client_expect(struct client *client);
void client_work(struct client *client);

/* Applies send_timeout to output that waits. Call when `expired`; true if the time is up. */
bool client_is_stalled(struct client *client);

/* The codec must not touch the client after any of these. */
void client_close(struct client *client);           /* now */
void client_close_reset(struct client *client);     /* now, in a way that cannot pass for a body's end */
void client_close_drained(struct client *client);   /* once the output has left */
void client_close_lingering(struct client *client); /* and after reading away its input for a while */

/* Sets `closing`. Idle clients get a moment more, since their next request may be on its way. */
void listener_close(struct listener *listener);

/* Of every door if it is NULL. `visit` must not close a client, or change its state. */
void listener_each_client(const struct listener *listener, void (*visit)(struct client *client));

/* Asks this worker's longest-idle clients to leave, then the longest-expected. Returns how many. */
size_t clients_evict(size_t count);

/* Fails the connection of every client of this worker. */
void clients_abort(void);
