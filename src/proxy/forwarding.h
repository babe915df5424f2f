/* The fields that tell a backend who asked, and how. */
#pragma once

#include "config/config.h"
#include "net/cidr.h"
#include "request/request.h"

/* A listener's trusted_proxies, or NULL if it has none. */
const struct cidr_set *forwarding_compile(struct arena *arena, const struct listener_config *listener,
                                          struct report *report);

/* For a whole head, before routing. If the peer is trusted, takes the client's address, the scheme and the id
 * from what it says; if not, drops its forwarding fields. `trusted` may be NULL. */
void forwarding_believe(struct request *request, const struct cidr_set *trusted);

void forwarding_fields_set(struct request *request);
