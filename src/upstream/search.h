/* Finds a request a connected link: chooses a server, queues, dials, and moves on from servers that fail. */
#pragma once

#include "upstream/balancer.h"
#include "upstream/retry.h"

enum search_state {
    SEARCH_CHOOSING,
    SEARCH_PAUSED,
    SEARCH_QUEUED,
    SEARCH_CONNECTING,
    SEARCH_FOUND,
    SEARCH_FAILED
};

struct search {
    const struct upstream *upstream;
    struct request *request;
    struct link *link;         /* from CONNECTING on */
    struct link_waiter waiter; /* its task is the owner */
    struct ticket *ticket;
    struct timer timer;
    uint64_t waiting_since_ms;
    struct retries retries;
    struct tried tried;
    uint8_t state, visit;
    uint8_t error; /* the last setback; once FAILED, the answer */
    bool expired, wants_new_connection, was_connected;
};

void search_init(struct search *search, const struct upstream *upstream, struct request *request,
                 struct task *owner);

/* Goes as far as it can. The owner is woken to call again unless the result is FOUND or FAILED. */
enum search_state search_advance(struct search *search);

/* The verdict on the server that was found: one of these for each FOUND, while the link is still there. */
void search_note_success(struct search *search);
void search_note_failure(struct search *search, const char *cause);

/*
 * Applies the retry policy to a setback on the server that was found. If true, dispose of the link, clear
 * `link` and advance again.
 */
bool search_again(struct search *search, struct setback setback);

/* Gives up waiting. A link that is left is the caller's. */
void search_end(struct search *search);
