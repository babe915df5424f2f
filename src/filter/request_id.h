/* `request_id`: sends X-Request-Id to the backend, and returns it to the client. */
#pragma once

#include "dispatch/filter.h"

filter_compile request_id_compile;
