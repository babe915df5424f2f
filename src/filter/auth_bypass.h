/* `auth_bypass`, which every kind of authentication honours. */
#pragma once

#include "dispatch/filter.h"
#include "net/cidr.h"

/* NULL if the route has none. Lives as long as the config. */
const struct cidr_set *auth_bypass_compile(const struct filter_source *source);

static inline bool auth_bypass_covers(const struct cidr_set *bypass, const struct request *request)
{
    return bypass && cidr_set_match(bypass, &request->ip) != CIDR_NO_MATCH;
}
