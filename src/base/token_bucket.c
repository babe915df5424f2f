#include "base/token_bucket.h"

#include <pthread.h>
#include <stdbool.h>

#include "base/macros.h"

enum { WAYS = 16, MOST_PINNED = WAYS * 3 / 4, SETS = BUCKETS_MOST / WAYS, STRIPES = 256 };

/* One that is full says no more than one that is absent, so its place is free. */
struct bucket {
    uint64_t key;
    uint64_t full_at_ns : 63;
    uint64_t pinned : 1;
};

/* Held for a few passes over one set, with no call inside. */
struct stripe {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    uint64_t latest_ns;
};

/* A page takes memory only once a client has landed on it. */
static _Alignas(CACHE_LINE) struct bucket sets[SETS][WAYS];
static struct stripe stripes[STRIPES];

static void create_locks(void)
{
    for (size_t i = 0; i < STRIPES; i++)
        pthread_mutex_init(&stripes[i].lock, NULL);
}

/* Workers' clocks lag by a turn, and time that ran backwards would cost a client its last token. */
static struct stripe *enter(uint64_t key, uint64_t now_ns)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct stripe *stripe = &stripes[key % SETS % STRIPES];

    pthread_once(&once, create_locks);
    pthread_mutex_lock(&stripe->lock);
    stripe->latest_ns = GREATER(stripe->latest_ns, now_ns);
    return stripe;
}

static uint64_t debt_ns(const struct bucket *bucket, uint64_t now_ns)
{
    uint64_t full_at_ns = bucket->full_at_ns;

    return full_at_ns > now_ns ? full_at_ns - now_ns : 0;
}

static uint64_t wait_ns(const struct bucket *bucket, struct rate rate, uint64_t now_ns)
{
    uint64_t debt = debt_ns(bucket, now_ns), credit = (rate.burst - 1) * rate.interval_ns;

    return debt > credit ? debt - credit : 0;
}

static bool is_pinned(const struct bucket *bucket, uint64_t now_ns)
{
    return bucket->pinned && debt_ns(bucket, now_ns);
}

static struct bucket *find(struct bucket *set, uint64_t key)
{
    for (size_t i = 0; i < WAYS; i++)
        if (set[i].key == key)
            return &set[i];
    return NULL;
}

static struct bucket *make_place(struct bucket *set, uint64_t key, uint64_t now_ns)
{
    struct bucket *fullest = NULL;

    for (size_t i = 0; i < WAYS; i++)
        if (!is_pinned(&set[i], now_ns) && (!fullest || set[i].full_at_ns < fullest->full_at_ns))
            fullest = &set[i];
    ASSERT(fullest);
    *fullest = (struct bucket){.key = key};
    return fullest;
}

static bool may_pin(const struct bucket *set, uint64_t now_ns)
{
    size_t pinned = 0;

    for (size_t i = 0; i < WAYS; i++)
        pinned += is_pinned(&set[i], now_ns);
    return pinned < MOST_PINNED;
}

static uint64_t take(struct bucket *set, uint64_t key, struct rate rate, uint64_t now_ns)
{
    struct bucket *bucket = find(set, key);

    if (!bucket)
        bucket = make_place(set, key, now_ns);

    uint64_t wait = wait_ns(bucket, rate, now_ns);
    if (wait) {
        bucket->pinned = bucket->pinned || may_pin(set, now_ns);
        return wait;
    }
    bucket->pinned = is_pinned(bucket, now_ns);
    bucket->full_at_ns = now_ns + debt_ns(bucket, now_ns) + rate.interval_ns;
    return 0;
}

uint64_t bucket_take(uint64_t key, struct rate rate, uint64_t now_ns)
{
    struct stripe *stripe = enter(key, now_ns);
    uint64_t wait = take(sets[key % SETS], key, rate, stripe->latest_ns);

    pthread_mutex_unlock(&stripe->lock);
    return wait;
}

uint64_t bucket_wait_ns(uint64_t key, struct rate rate, uint64_t now_ns)
{
    struct stripe *stripe = enter(key, now_ns);
    const struct bucket *bucket = find(sets[key % SETS], key);
    uint64_t wait = bucket ? wait_ns(bucket, rate, stripe->latest_ns) : 0;

    pthread_mutex_unlock(&stripe->lock);
    return wait;
}
