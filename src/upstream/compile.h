/* Turns an [upstream] section into a struct upstream, and reports what is wrong with it. */
#pragma once

#include "upstream/upstream.h"

/* Blocks. Shares the state of `previous`, the upstream of that name in the config being served, or NULL. */
struct upstream *upstream_compile(struct arena *arena, const struct upstream_config *config,
                                  const struct upstream *previous, struct report *report);
