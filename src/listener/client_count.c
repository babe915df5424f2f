#include "listener/client_count.h"

#include <stdatomic.h>

#include "loop/thread_index.h"

static atomic_size_t total;
static _Atomic uint64_t limit;

static struct {
    _Alignas(CACHE_LINE) atomic_size_t count;
} by_worker[MOST_WORKERS];

void client_count_set_limit(uint64_t most)
{
    limit = most;
}

bool client_count_reserve(void)
{
    if (atomic_fetch_add(&total, 1) < limit)
        return true;
    client_count_unreserve();
    return false;
}

void client_count_unreserve(void)
{
    atomic_fetch_sub(&total, 1);
}

void client_count_assign(size_t worker)
{
    atomic_fetch_add_explicit(&by_worker[worker].count, 1, memory_order_relaxed);
}

void client_count_leave(size_t worker)
{
    atomic_fetch_sub_explicit(&by_worker[worker].count, 1, memory_order_relaxed);
    client_count_unreserve();
}

size_t client_count_total(void)
{
    return total;
}

size_t client_count_of_worker(size_t worker)
{
    return atomic_load_explicit(&by_worker[worker].count, memory_order_relaxed);
}
