#include "loop/thread_index.h"
#include "metrics/route_stats.h"
#include "unit.h"

TEST(every_status_is_summed_over_the_workers_in_rising_order)
{
    static struct route_totals totals;

    worker_count = 3;
    struct route_stats *stats = route_stats_create("api");
    for (this_thread.thread_index = 0; thread_index() < 2; this_thread.thread_index++)
        for (unsigned status = 999; status >= 100; status--)
            route_stats_add(stats, &(struct route_sample){status, 300, 1, 2});
    route_stats_release(route_stats_hold(stats));
    route_stats_read(stats, &totals);

    ck_assert_str_eq(route_stats_name(stats), "api");
    ck_assert_uint_eq(totals.status_count, 900);
    for (unsigned i = 0; i < 900; i++)
        ck_assert(totals.statuses[i].status == 100 + i && totals.statuses[i].requests == 2);
    ck_assert_uint_eq(totals.durations.counts[histogram_bucket(300)], 1800);
    ck_assert(totals.durations.sum_us == 540000 && totals.bytes_in == 1800 && totals.bytes_out == 3600);
    route_stats_release(stats);
}
