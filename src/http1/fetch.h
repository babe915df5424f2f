/* HTTP/1 in the client's role: one request at a time on a connection that stays the caller's. */
#pragma once

#include "http/upstream_protocol.h"

extern const struct upstream_protocol http1_upstream_protocol;
