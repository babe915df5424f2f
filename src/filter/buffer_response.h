/* `buffer_response`: reads a response ahead of its client, so that the server is free sooner. */
#pragma once

#include "dispatch/filter.h"

filter_compile buffer_response_compile;
