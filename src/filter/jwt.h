/* jwt_keys, jwt_issuer and jwt_audience: admits requests that bear a genuine, current token. */
#pragma once

#include "dispatch/filter.h"

filter_compile jwt_compile;
