/* Where `jwt_keys` come from: a file, read while compiling, or a URL, which the control thread follows. */
#pragma once

#include "auth/keyring.h"
#include "dispatch/filter.h"

/* One for all the routes that name the same source. It lives as long as the arena, and is empty after an
 * error, which is reported. */
struct keyring *key_source_compile(const struct filter_source *source);
