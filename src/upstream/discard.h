/* Reads away a response that nobody wants, so that its connection can serve again. */
#pragma once

#include "http/stream.h"
#include "upstream/pool.h"

struct discard_limits {
    uint64_t bytes, timeout_ms;
};

/* Takes over both. The link returns to its pool only if the response ends within the limits. */
void discard_start(struct link *link, struct stream *stream, struct discard_limits limits);
