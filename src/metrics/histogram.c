#include "metrics/histogram.h"

#include "base/macros.h"

const uint64_t histogram_bounds_us[HISTOGRAM_BUCKETS] = {
    250,    500,    1000,   2500,    5000,    10000,   25000,    50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, UNLIMITED,
};

size_t histogram_bucket(uint64_t duration_us)
{
    size_t bucket = 0;

    while (duration_us > histogram_bounds_us[bucket])
        bucket++;
    return bucket;
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += histogram->counts[i];
    return count;
}

uint64_t histogram_percentile_us(const struct histogram *histogram, unsigned percent)
{
    double rank = (double)histogram_count(histogram) * percent / 100;
    uint64_t lower_us = 0;

    if (rank <= 0)
        return 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS - 1; i++) {
        double count = (double)histogram->counts[i];
        if (rank <= count)
            return lower_us + (uint64_t)((double)(histogram_bounds_us[i] - lower_us) * rank / count);
        rank -= count;
        lower_us = histogram_bounds_us[i];
    }
    return lower_us;
}
