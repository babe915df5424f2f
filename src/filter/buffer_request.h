/* `buffer_request`: takes in an upload before a server is troubled with it. */
#pragma once

#include "dispatch/filter.h"

filter_compile buffer_request_compile;
