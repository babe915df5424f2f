/* The time at which this turn of this thread's loop began. Reading it costs nothing. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/context.h"

/* These two are monotonic. */
static inline uint64_t clock_now_ms(void)
{
    return this_thread.now_ms;
}

static inline uint64_t clock_now_us(void)
{
    return this_thread.now_us;
}

/* Calendar time, which may jump. For showing and for tokens' lifetimes, never for timeouts. */
uint64_t clock_calendar_ms(void);

void clock_update(void);
