/* A request to an upstream, as an answering stream. It chooses a server, connects and tries again. */
#pragma once

#include "http/stream.h"
#include "request/request.h"
#include "upstream/upstream.h"

/* Copies of bodies that are kept only for a retry become the first to go when the budget is tight. */
void calls_init_thread(void);

/*
 * The request outlives the stream. The upstream must live until the final response head has been consumed, or
 * the release. NULL if memory ran out.
 */
struct stream *upstream_call(const struct upstream *upstream, struct request *request, struct task *owner);
