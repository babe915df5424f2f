#include "base/macros.h"
#include "metrics/histogram.h"
#include "unit.h"

TEST_EACH(a_bound_belongs_to_its_own_bucket, i, HISTOGRAM_BUCKETS - 1)
{
    ck_assert_uint_eq(histogram_bucket(histogram_bounds_us[i]), i);
    ck_assert_uint_eq(histogram_bucket(histogram_bounds_us[i] + 1), i + 1);
}

TEST(every_duration_has_a_bucket)
{
    ck_assert_uint_eq(histogram_bucket(0), 0);
    ck_assert_uint_eq(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

TEST(percentiles_are_interpolated_within_a_bucket)
{
    struct histogram histogram = {0};

    ck_assert_uint_eq(histogram_percentile_us(&histogram, 50), 0);
    histogram.counts[histogram_bucket(1000)] = 80;
    histogram.counts[histogram_bucket(100000)] = 10;
    histogram.counts[HISTOGRAM_BUCKETS - 1] = 10;
    ck_assert_uint_eq(histogram_percentile_us(&histogram, 40), 750);
    ck_assert_uint_eq(histogram_percentile_us(&histogram, 85), 75000);
    ck_assert_uint_eq(histogram_percentile_us(&histogram, 99), 10000000);
}
