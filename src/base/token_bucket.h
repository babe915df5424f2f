/*
 * The token buckets of every rate limit: one table of fixed size, which all workers share and which no reload
 * touches. A newcomer always finds a place, if need be that of the bucket nearest to full. A bucket that has
 * refused a request keeps its place until it is full again, as long as such buckets are few enough to leave a
 * quarter of the table to the others.
 */
#pragma once

#include <stdint.h>

enum { BUCKETS_MOST = 1 << 18 };

/* Their product is at most BUCKET_MOST_NS. */
struct rate {
    uint64_t interval_ns; /* in which one token comes back */
    uint64_t burst;
};

#define BUCKET_MOST_NS ((uint64_t)1 << 62)

/*
 * Any thread. `key` names the limit and the client, and is a hash that no peer can predict. Returns 0 having
 * taken a token, or else the nanoseconds until there is one.
 */
uint64_t bucket_take(uint64_t key, struct rate rate, uint64_t now_ns);

/* What bucket_take would return. */
uint64_t bucket_wait_ns(uint64_t key, struct rate rate, uint64_t now_ns);
