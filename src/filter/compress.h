/* `compress`: encodes text responses as they stream. */
#pragma once

#include "filter/filter.h"

filter_compile compress_compile;
