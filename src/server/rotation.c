#include "server/rotation.h"

#include "loop/timer.h"
#include "server/worker.h"
#include "tls/ticket.h"

#define RECORD "ticket-keys"

static struct {
    struct ticket_keys keys;
    uint64_t period_ms;
    struct timer timer;
} state;

static void use_keys(void *keys)
{
    tickets_use_keys(keys);
}

/* A key seals for one period and opens for one more, by when its tickets have expired. */
static void rotate_if_due(struct timer *timer)
{
    uint64_t now_ms = clock_calendar_ms();
    uint64_t age_ms = now_ms - LESSER(state.keys.rotated_ms, now_ms);

    for (uint64_t due = LESSER(age_ms / state.period_ms, 2); due; due--) {
        ticket_keys_rotate(&state.keys, now_ms);
        age_ms = 0;
    }
    workers_call(use_keys, &state.keys);
    timer_start(timer, state.period_ms - age_ms);
}

static void find_first_keys(void)
{
    struct heritage_record record = {0};

    if (heritage_next(RECORD, &record) && record.value.length == sizeof state.keys) {
        memcpy(&state.keys, record.value.data, sizeof state.keys);
        return;
    }
    /* Twice, so that neither key is all zeros. */
    ticket_keys_rotate(&state.keys, clock_calendar_ms());
    ticket_keys_rotate(&state.keys, clock_calendar_ms());
}

void rotation_schedule(uint64_t period_ms)
{
    if (!state.period_ms)
        find_first_keys();
    state.period_ms = period_ms;
    state.timer.expire = rotate_if_due;
    rotate_if_due(&state.timer);
}

void rotation_stop(void)
{
    timer_stop(&state.timer);
}

void rotation_bequeath(struct will *will)
{
    will_add(will, RECORD, -1, (struct slice){(const char *)&state.keys, sizeof state.keys});
}
