/* `headrace explain`: what would happen to a request, worked out from the config alone. */
#pragma once

#include "daemon/generation.h"

/* `method` may be NULL for GET. Returns the exit status, which is 1 if no route would take the request. */
int explain_run(const struct source *source, const char *method, const char *const *headers,
                size_t header_count, const char *url);
