#include "static/document_cache.h"

#include "base/hash.h"
#include "base/random.h"
#include "loop/timer.h"

enum { LIFE_MS = 1000, REFRESH_MS = 750, BUCKETS = 512, MOST_DOCUMENTS = 2048, MOST_BYTES = 16 << 20 };

static _Thread_local struct {
    struct document *buckets[BUCKETS];
    struct list by_age; /* oldest first; zeroed until the first use */
    size_t count, bytes;
    uint64_t key[2];
    struct timer sweep;
} cache;

static uint64_t age_ms(const struct document *document)
{
    return clock_now_ms() - document->asked_ms;
}

static uint64_t hash_of(uint64_t owner_id, struct slice path)
{
    return hash_keyed(path, cache.key) ^ hash_mix(owner_id);
}

/* Where such a document is linked, or else would be. */
static struct document **place_of(uint64_t hash, uint64_t owner_id, struct slice path)
{
    struct document **place = &cache.buckets[hash % BUCKETS];

    while (*place &&
           ((*place)->hash != hash || (*place)->owner_id != owner_id || !slice_equal((*place)->path, path)))
        place = &(*place)->next_in_bucket;
    return place;
}

static struct document *oldest(void)
{
    return CONTAINER_OF(cache.by_age.next, struct document, by_age);
}

static void evict(struct document *document)
{
    *place_of(document->hash, document->owner_id, document->path) = document->next_in_bucket;
    list_remove(&document->by_age);
    cache.count--;
    cache.bytes -= document->bytes_held + document->path.length;
    document_release(document);
}

static void sweep(struct timer *timer)
{
    while (cache.count && age_ms(oldest()) >= LIFE_MS)
        evict(oldest());
    if (cache.count)
        timer_start(timer, LIFE_MS);
}

struct document *document_cache_find(uint64_t owner_id, struct slice path)
{
    struct document *document = cache.count ? *place_of(hash_of(owner_id, path), owner_id, path) : NULL;

    return document && age_ms(document) < LIFE_MS ? document : NULL;
}

bool document_cache_wants_refresh(const struct document *document)
{
    return age_ms(document) >= REFRESH_MS && !document->refreshing;
}

void document_cache_add(struct document *document)
{
    if (!list_is_linked(&cache.by_age)) {
        list_init(&cache.by_age);
        random_fill(cache.key, sizeof cache.key);
        cache.sweep.expire = sweep;
    }
    document->hash = hash_of(document->owner_id, document->path);

    struct document *rival = *place_of(document->hash, document->owner_id, document->path);
    if (rival && rival->asked_ms > document->asked_ms)
        return;
    if (rival)
        evict(rival);
    *place_of(document->hash, document->owner_id, document->path) = document_hold(document);
    list_append(&cache.by_age, &document->by_age);
    cache.count++;
    cache.bytes += document->bytes_held + document->path.length;
    while (cache.count > MOST_DOCUMENTS || cache.bytes > MOST_BYTES)
        evict(oldest());
    if (!timer_is_running(&cache.sweep))
        timer_start(&cache.sweep, LIFE_MS);
}

void document_cache_clear(void)
{
    while (cache.count)
        evict(oldest());
    timer_stop(&cache.sweep);
}
