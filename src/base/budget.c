#include "base/budget.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/macros.h"

enum { OTHER_THREADS = 16, STEPS_PER_LIMIT = 16 };

static struct {
    _Alignas(CACHE_LINE) _Atomic int64_t quarter_bytes;
    _Atomic int64_t step_bytes, reported_bytes;
} budget = {.quarter_bytes = INT64_MAX / 8, .step_bytes = 1 << 20};

static _Thread_local int64_t own_reported_bytes, unreported_bytes;
static _Thread_local void (*reclaimer)(void);

static int64_t load(_Atomic int64_t *number)
{
    return atomic_load_explicit(number, memory_order_relaxed);
}

void budget_set(uint64_t limit_bytes, size_t worker_count)
{
    limit_bytes = LESSER(limit_bytes, (uint64_t)INT64_MAX / 2);
    budget.quarter_bytes = (int64_t)(limit_bytes / BUDGET_SPENT);
    budget.step_bytes = (int64_t)(limit_bytes / STEPS_PER_LIMIT / (worker_count + OTHER_THREADS));
}

void budget_report(void)
{
    atomic_fetch_add_explicit(&budget.reported_bytes, unreported_bytes, memory_order_relaxed);
    own_reported_bytes += unreported_bytes;
    unreported_bytes = 0;
}

void budget_charge(int64_t bytes)
{
    unreported_bytes += bytes;
    if (UNLIKELY(imaxabs(unreported_bytes) > load(&budget.step_bytes)))
        budget_report();
}

int64_t budget_own_bytes(void)
{
    return own_reported_bytes + unreported_bytes;
}

void budget_set_reclaimer(void (*reclaim)(void))
{
    reclaimer = reclaim;
}

static bool is_past(enum budget_mark mark)
{
    return load(&budget.reported_bytes) + unreported_bytes > load(&budget.quarter_bytes) * mark;
}

bool budget_is(enum budget_mark mark)
{
    if (!UNLIKELY(is_past(BUDGET_TIGHT)))
        return false;
    if (reclaimer)
        reclaimer();
    if (!is_past(mark))
        return false;
    log_folded(LEVEL_WARN, "memory is near or past max_memory; raise it, or lower max_connections");
    return true;
}
