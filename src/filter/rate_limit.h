/* `rate_limit`. A budget is named by its section and its line's meaning, so it outlives a reload that keeps
 * both. */
#pragma once

#include "dispatch/filter.h"

filter_compile rate_limit_compile;
