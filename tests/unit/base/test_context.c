#include <pthread.h>

#include "base/context.h"
#include "unit.h"

static void stop_work(void);
static void stop_pool(void);

CONTEXT_SLOT(int, own_pool, .stop = stop_pool, .stage = STOP_POOLS)
CONTEXT_SLOT(int, own_work, .stop = stop_work, .stage = STOP_WORK)

static int freed;

static void stop_work(void)
{
    *own_pool() += *own_work();
}

static void stop_pool(void)
{
    freed += *own_pool();
}

static void *run(void *unused)
{
    *own_work() += 3;
    context_stop();
    return unused;
}

TEST(each_thread_has_its_own_slots_and_stops_them_by_stage)
{
    pthread_t thread;

    freed = 0;
    *own_work() = 100;
    ck_assert_int_eq(pthread_create(&thread, NULL, run, NULL), 0);
    pthread_join(thread, NULL);
    ck_assert_int_eq(freed, 3);
    ck_assert(*own_work() == 100 && *own_pool() == 0);
    *own_work() = 0;
}
