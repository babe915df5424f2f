/* Finds the most specific route for a request. Hosts and path segments are looked up, never scanned.
 * Read-only once built. */
#pragma once

#include "config/config.h"
#include "http/request.h"

struct router;

const struct router *router_compile(struct arena *arena, const struct config *config, struct report *report);

/* NULL if none matches. Sets the request's `prefix_length`. */
const struct route_config *router_match(const struct router *router, const struct listener_config *listener,
                                        struct request *request);

/* Lines for `explain` on why the route that matches does. */
void router_explain(const struct router *router, const struct listener_config *listener,
                    struct request *request, struct buffer *out);
