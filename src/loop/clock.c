#include "loop/clock.h"

struct calendar {
    uint64_t now_ms, read_at_ms;
};

CONTEXT_SLOT(struct calendar, own_calendar)

static uint64_t read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void clock_update(void)
{
    this_thread.now_us = read_us(CLOCK_MONOTONIC);
    this_thread.now_ms = this_thread.now_us / 1000;
}

uint64_t clock_calendar_ms(void)
{
    struct calendar *calendar = own_calendar();

    if (calendar->read_at_ms != clock_now_ms() || !calendar->now_ms)
        *calendar = (struct calendar){read_us(CLOCK_REALTIME) / 1000, clock_now_ms()};
    return calendar->now_ms;
}
