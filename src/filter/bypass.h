/* `auth_bypass`, which every kind of authentication honours. */
#pragma once

#include "filter/filter.h"
#include "net/cidr.h"

/* NULL if the route has none. Lives as long as the config. */
const struct cidr_set *bypass_compile(const struct filter_source *source);

static inline bool bypass_covers(const struct cidr_set *bypass, const struct request *request)
{
    return bypass && cidr_set_match(bypass, &request->ip) != CIDR_NO_MATCH;
}
