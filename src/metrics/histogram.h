/* Durations, counted in fixed buckets from 250 microseconds to 10 seconds. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { HISTOGRAM_BUCKETS = 16 };

/* The longest duration of each bucket. The last is UNLIMITED. */
extern const uint64_t histogram_bounds_us[HISTOGRAM_BUCKETS];

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS]; /* not cumulative */
    uint64_t sum_us;
};

size_t histogram_bucket(uint64_t duration_us);
uint64_t histogram_count(const struct histogram *histogram);

/* Estimated as Prometheus does: linear within a bucket, and at most the last finite bound. 0 if empty. */
uint64_t histogram_percentile_us(const struct histogram *histogram, unsigned percent);
