/* `basic_auth`. */
#pragma once

#include "dispatch/filter.h"

filter_compile basic_auth_compile;
