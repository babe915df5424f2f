/* How long an exchange may wait: for silence, for a slow client, and in all. */
#pragma once

#include "proxy/exchange_state.h"

/* Before each wait. Returns the error of a limit that has been passed, or else sets the timer. */
enum http_error timing_check(struct exchange *exchange);

/* The `expire` of that timer. */
void timing_expire(struct timer *timer);
