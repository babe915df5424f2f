/* `max_body_size`. A declared length is refused before anything is forwarded; any other body is counted. */
#pragma once

#include "dispatch/filter.h"

filter_compile body_limit_compile;
