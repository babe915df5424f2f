/* Tells from the acceptor's batches whether clients come so fast that it pays to hand them over in bulk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CROWD_LEAST_BATCH = 4, /* so a few clients that reconnect in turn never wait for more */
    CROWD_ENDS_AFTER_MS = 20,
    CROWD_GATHERING_US = 250,
    CROWD_SHARE = 8,
    CROWD_LEAST_TO_SHARE = 256,
};

struct crowd {
    uint64_t until_ms;
    size_t arrivals;
    size_t clients_before;
};

/* `clients` are all that are connected, with the batch. Returns whether to let the next one gather. */
static inline bool crowd_note_batch(struct crowd *crowd, size_t count, size_t clients, uint64_t now_ms)
{
    if (now_ms >= crowd->until_ms)
        *crowd = (struct crowd){.clients_before = clients > count ? clients - count : 0};
    if (count >= CROWD_LEAST_BATCH)
        crowd->until_ms = now_ms + CROWD_ENDS_AFTER_MS;
    crowd->arrivals += count;
    return now_ms < crowd->until_ms;
}

/* How many of a batch one worker may get in a row. Unless most have left again, they are spread one by one.
 */
static inline size_t crowd_share(const struct crowd *crowd, size_t clients, uint64_t now_ms)
{
    bool is_passing = now_ms < crowd->until_ms && crowd->arrivals >= CROWD_LEAST_TO_SHARE &&
                      clients < crowd->clients_before + crowd->arrivals / 2;

    return is_passing ? CROWD_SHARE : 1;
}
