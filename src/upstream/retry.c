#include "upstream/retry.h"

#include "loop/thread_index.h"

/* The budget: a fifth of recent requests, plus ten a second. */
enum {
    REQUESTS_PER_RETRY = 5,
    HALF_LIFE_MS = 5000,
    SPARE_INTERVAL_MS = 100,
    SPARE_BURST = 10,
    FREE_SIBLINGS = 3
};

void retry_note_request(struct lane *lane)
{
    uint64_t halvings = (clock_now_ms() - lane->halved_at_ms) / HALF_LIFE_MS;

    if (UNLIKELY(halvings)) {
        lane->requests >>= LESSER(halvings, 63);
        lane->retries >>= LESSER(halvings, 63);
        lane->halved_at_ms = clock_now_ms();
    }
    lane->requests++;
}

static bool take_spare(struct cluster *cluster)
{
    uint64_t now_ms = clock_now_ms(), at_ms = cluster->spare_retries_at_ms;

    while (at_ms <= now_ms + (uint64_t)(SPARE_BURST - 1) * SPARE_INTERVAL_MS)
        if (atomic_compare_exchange_weak(&cluster->spare_retries_at_ms, &at_ms,
                                         GREATER(at_ms, now_ms) + SPARE_INTERVAL_MS))
            return true;
    return false;
}

static bool budget_allows(struct cluster *cluster)
{
    struct lane *lane = &cluster->lanes[thread_index()];

    if ((lane->retries + 1) * REQUESTS_PER_RETRY > lane->requests)
        return take_spare(cluster);
    lane->retries++;
    return true;
}

static bool is_within_grace(const struct upstream_config *config, struct retries *retries)
{
    if (!retries->refused_since_ms)
        retries->refused_since_ms = clock_now_ms();
    return config->restart_grace_ms != UNLIMITED &&
           clock_now_ms() - retries->refused_since_ms < config->restart_grace_ms;
}

enum retry retry_decide(const struct upstream *upstream, struct retries *retries, struct setback setback)
{
    const struct upstream_config *config = upstream->config;
    bool refused = setback.error == HTTP_ERROR_REFUSED;

    if (!setback.repeatable || setback.error == HTTP_ERROR_OVERLOADED)
        return RETRY_NEVER;
    if (setback.stale && !retries->had_free_one) {
        retries->had_free_one = true;
        return RETRY_ON_NEW_CONNECTION;
    }
    if (!setback.sent && setback.has_sibling && setback.error != HTTP_ERROR_CONNECT_TIMEOUT &&
        retries->siblings_tried < FREE_SIBLINGS) {
        retries->siblings_tried++;
        return RETRY_NOW;
    }
    if (retries->used < config->retries && (!setback.sent || budget_allows(upstream->cluster))) {
        retries->used++;
        return RETRY_NOW;
    }
    return refused && is_within_grace(config, retries) ? RETRY_AFTER_PAUSE : RETRY_NEVER;
}
