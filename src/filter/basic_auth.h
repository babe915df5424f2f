/*
 * `basic_auth`. Helpers hash the passwords. A worker asks once for all its requests that bring the same
 * credentials meanwhile, and remembers those that were right.
 */
#pragma once

#include "dispatch/filter.h"

filter_compile basic_auth_compile;
