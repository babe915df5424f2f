/* `compress`: encodes text responses as they stream. */
#pragma once

#include "dispatch/filter.h"

filter_compile compress_compile;
