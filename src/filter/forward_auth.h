/* forward_auth and forward_auth_headers: another service judges each request by its head. */
#pragma once

#include "dispatch/filter.h"

filter_compile forward_auth_compile;
