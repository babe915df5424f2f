/* Holds one direction of a client to min_rate. Only time spent waiting on the client counts against it. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* Zeroed at the start. */
struct pace {
    uint64_t waited_ms;  /* since it was last judged; the owner adds to it */
    int64_t moved_bytes; /* by then */
};

/* Either may be UNLIMITED. */
static inline bool pace_is_due(const struct pace *pace, uint64_t min_rate, uint64_t period_ms)
{
    return pace->waited_ms >= period_ms && min_rate != UNLIMITED;
}

/* Judges by how many bytes have moved in all, and begins the next period. */
static inline bool pace_is_too_slow(struct pace *pace, uint64_t min_rate, int64_t moved_bytes)
{
    bool slow = (moved_bytes - pace->moved_bytes) * 1000 < (int64_t)(min_rate * pace->waited_ms);

    *pace = (struct pace){.moved_bytes = moved_bytes};
    return slow;
}
