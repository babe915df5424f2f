/* `error_page`: the operator's own bodies for errors that the proxy makes. Files are read with the config. */
#pragma once

#include "dispatch/filter.h"

filter_compile error_page_compile;
