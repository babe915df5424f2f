/* Takes a request as far as it goes without I/O, as `headrace explain` does, and asserts what must hold of
 * it. */
#pragma once

#include "proxy/runtime_config.h"

/* Fills in `request`, whose `head` is set. Returns the route that took it, after its edits; or NULL. */
const struct route *rehearse(const struct runtime_config *runtime, const struct listener_config *listener,
                             struct request *request);

/* The head at the start of the text, for the caller to free. NULL if it is malformed or not whole. */
struct head *rehearsal_head(struct slice text);
