/* Reads away a response that nobody wants, so that its connection can serve again. */
#pragma once

#include "http/stream.h"
#include "upstream/pool.h"

struct discard_limits {
    uint64_t bytes, timeout_ms;
};

/* Takes over both. The connection returns to its pool only if the response ends within the limits. */
void discard_start(struct upstream_connection *connection, struct stream *stream,
                   struct discard_limits limits);
