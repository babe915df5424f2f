#include "daemon/systemd.h"

#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "daemon/worker.h"
#include "loop/timer.h"

enum { ROLL_CALLS_PER_TIMEOUT = 4 };

static struct {
    bool speaking;
    uint64_t roll_call_ms; /* 0 without a watchdog */
    struct timer roll_call;
} state;

void systemd_init(void)
{
    uint64_t timeout_us;

    if (sd_watchdog_enabled(false, &timeout_us) <= 0)
        return;
    state.roll_call_ms = GREATER(timeout_us / 1000 / ROLL_CALLS_PER_TIMEOUT, 1);
    /* A successor would take our pid to mean that the watchdog is not its business. */
    unsetenv("WATCHDOG_PID"); // NOLINT(concurrency-mt-unsafe): no thread yet
}

static void call_roll(struct timer *timer)
{
    if (workers_call_roll())
        sd_notify(false, "WATCHDOG=1");
    else
        log_folded(LEVEL_WARN, "a worker makes no progress, so systemd's watchdog is not fed");
    timer_start(timer, state.roll_call_ms);
}

void systemd_begin(void)
{
    state.speaking = true;
    systemd_notify_ready("Serving");
    state.roll_call.expire = call_roll;
    if (state.roll_call_ms)
        call_roll(&state.roll_call);
}

void systemd_notify_reloading(void)
{
    if (state.speaking)
        sd_notify(false, "RELOADING=1\nSTATUS=Reloading");
}

void systemd_notify_ready(const char *status)
{
    if (state.speaking)
        sd_notifyf(false, "READY=1\nSTATUS=%s", status);
}

static void fall_silent(void)
{
    state.speaking = false;
    timer_stop(&state.roll_call);
}

void systemd_notify_stopping(void)
{
    if (state.speaking)
        sd_notify(false, "STOPPING=1\nSTATUS=Finishing the requests under way");
    fall_silent();
}

void systemd_notify_successor(pid_t pid)
{
    if (state.speaking)
        sd_notifyf(false, "MAINPID=%d", (int)pid);
    fall_silent();
}
