/* The time at which this turn of this thread's loop began. Reading it costs nothing. */
#pragma once

#include <stdint.h>
#include <time.h>

struct clock {
    uint64_t now_us, now_ms; /* monotonic */
};

extern _Thread_local struct clock loop_clock;

static inline uint64_t clock_now_ms(void)
{
    return loop_clock.now_ms;
}

static inline uint64_t clock_now_us(void)
{
    return loop_clock.now_us;
}

/* Calendar time, which may jump. For showing and for tokens' lifetimes, never for timeouts. */
uint64_t clock_calendar_ms(void);

void clock_update(void);
