/* Max-Forwards, which lets OPTIONS and TRACE address a proxy on the way. */
#pragma once

#include "dispatch/handler.h"

/* Counts the field down. True if it was at zero, so that the request ends here. */
bool last_hop_is_reached(struct head *request);

extern const struct handler last_hop_handler;
