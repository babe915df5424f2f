/* `upstream`: forwards a request to one of an upstream's servers. */
#pragma once

#include "dispatch/handler.h"
#include "upstream/upstream.h"

const struct handler *proxy_compile(struct arena *arena, const struct upstream *upstream);
