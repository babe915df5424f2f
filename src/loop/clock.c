#include "loop/clock.h"

_Thread_local struct clock loop_clock;

static _Thread_local uint64_t calendar_ms, calendar_read_at_ms;

static uint64_t read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void clock_update(void)
{
    loop_clock.now_us = read_us(CLOCK_MONOTONIC);
    loop_clock.now_ms = loop_clock.now_us / 1000;
}

uint64_t clock_calendar_ms(void)
{
    if (calendar_read_at_ms != clock_now_ms() || !calendar_ms) {
        calendar_read_at_ms = clock_now_ms();
        calendar_ms = read_us(CLOCK_REALTIME) / 1000;
    }
    return calendar_ms;
}
