/* Rules that edit header fields. */
#pragma once

#include "filter/filter.h"

filter_compile request_headers_compile;
