/* Rules that edit header fields. */
#pragma once

#include "dispatch/filter.h"

/* The request's removals come before authentication, and its other rules, with host_header, after. */
filter_compile header_removals_compile, request_headers_compile, response_headers_compile;
