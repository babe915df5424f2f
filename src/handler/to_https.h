/* `redirect_https`: sends every request to the same host and target over https. */
#pragma once

#include "handler/builtin.h"

/* NULL if it is off. */
struct builtin *to_https_compile(struct arena *arena, const struct listener_config *listener,
                                 struct report *report);
