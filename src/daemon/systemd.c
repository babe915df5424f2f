#include "daemon/systemd.h"

#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "daemon/worker.h"
#include "loop/timer.h"

enum { PINGS_PER_TIMEOUT = 4 };

static struct {
    bool notifying;
    uint64_t ping_interval_ms; /* 0 without a watchdog */
    struct timer watchdog;
} state;

void systemd_init(void)
{
    uint64_t timeout_us;

    if (sd_watchdog_enabled(false, &timeout_us) <= 0)
        return;
    state.ping_interval_ms = GREATER(timeout_us / 1000 / PINGS_PER_TIMEOUT, 1);
    /* A successor would take our pid to mean that the watchdog is not its business. */
    unsetenv("WATCHDOG_PID"); // NOLINT(concurrency-mt-unsafe): no thread yet
}

static void feed_watchdog(struct timer *timer)
{
    if (workers_ping())
        sd_notify(false, "WATCHDOG=1");
    else
        log_folded(LEVEL_WARN, "a worker makes no progress, so systemd's watchdog is not fed");
    timer_start(timer, state.ping_interval_ms);
}

void systemd_begin(void)
{
    state.notifying = true;
    systemd_notify_ready("Serving");
    state.watchdog.expire = feed_watchdog;
    if (state.ping_interval_ms)
        feed_watchdog(&state.watchdog);
}

void systemd_notify_reloading(void)
{
    if (state.notifying)
        sd_notify(false, "RELOADING=1\nSTATUS=Reloading");
}

void systemd_notify_ready(const char *status)
{
    if (state.notifying)
        sd_notifyf(false, "READY=1\nSTATUS=%s", status);
}

static void stop_notifying(void)
{
    state.notifying = false;
    timer_stop(&state.watchdog);
}

void systemd_notify_stopping(void)
{
    if (state.notifying)
        sd_notify(false, "STOPPING=1\nSTATUS=Finishing the requests under way");
    stop_notifying();
}

void systemd_notify_successor(pid_t pid)
{
    if (state.notifying)
        sd_notifyf(false, "MAINPID=%d", (int)pid);
    stop_notifying();
}
