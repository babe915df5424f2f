/* Finds a connection for a request: chooses a server, queues, dials, and moves on from servers that fail. */
#pragma once

#include "upstream/attempt_state.h"

void attempt_init(struct attempt *attempt, const struct upstream *upstream, struct request *request,
                  struct task *owner);

/* Goes as far as it can. The owner is woken to call again unless the result is CONNECTED or FAILED. */
enum attempt_state attempt_advance(struct attempt *attempt);

/*
 * Applies the retry policy to a failure once CONNECTED. If true, dispose of the connection,
 * clear `connection` and advance again.
 */
bool attempt_retry(struct attempt *attempt, struct failure failure);

/* Gives up waiting. A connect goes on by itself, and a connection that is left is the caller's. */
void attempt_end(struct attempt *attempt);
