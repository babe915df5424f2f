/* What the admin port answers. On the control thread. */
#pragma once

#include "dispatch/handler.h"

extern const struct handler admin_pages_handler;
