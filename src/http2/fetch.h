/*
 * HTTP/2 in the client's role: many requests on one connection, which stays the caller's.
 *
 * A session is spent once it has failed, fallen silent, heard a GOAWAY or run out of ids. A stream copies
 * what it needs of the head, and closing it early resets that stream alone. UNPROCESSED stands for
 * REFUSED_STREAM, or for an id past a GOAWAY's last.
 */
#pragma once

#include "http/upstream_protocol.h"

extern const struct upstream_protocol http2_upstream_protocol;
