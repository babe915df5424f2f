/* `allow` and `deny`. The route, each of its policies and the defaults are levels, and each must pass. */
#pragma once

#include "dispatch/filter.h"

filter_compile addresses_compile;
