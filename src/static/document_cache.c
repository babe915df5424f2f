#include "static/document_cache.h"

#include "base/context.h"
#include "loop/timer.h"

enum { LIFE_MS = 1000, REFRESH_MS = 750 };

struct cache {
    struct lru documents; /* never touched, so in the order of loading */
    struct timer sweep;
};

CONTEXT_SLOT(struct cache, own_cache, .stop = document_cache_clear, .stage = STOP_POOLS)

static struct document *document_of(struct lru_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct document, cached) : NULL;
}

static void release(struct lru_entry *entry)
{
    document_release(document_of(entry));
}

static const struct lru_limits limits = {
    .most_entries = 2048, .most_bytes = 16 << 20, .hashed_bytes = SIZE_MAX, .release = release};

static uint64_t age_ms(const struct document *document)
{
    return clock_now_ms() - document->asked_ms;
}

static void sweep(struct timer *timer)
{
    struct lru *documents = &own_cache()->documents;

    while (documents->count && age_ms(document_of(lru_oldest(documents))) >= LIFE_MS)
        lru_remove(documents, lru_oldest(documents));
    if (documents->count)
        timer_start(timer, LIFE_MS);
}

struct document *document_cache_find(uint64_t owner_id, struct slice path)
{
    struct document *document = document_of(lru_find(&own_cache()->documents, owner_id, path));

    return document && age_ms(document) < LIFE_MS ? document : NULL;
}

bool document_cache_wants_refresh(const struct document *document)
{
    return age_ms(document) >= REFRESH_MS && !document->refreshing;
}

void document_cache_add(struct document *document)
{
    struct cache *cache = own_cache();
    const struct document *existing = document_cache_find(document->owner_id, document->path);

    if (existing && existing->asked_ms > document->asked_ms)
        return;
    document->cached = (struct lru_entry){.scope = document->owner_id,
                                          .key = document->path,
                                          .bytes = document->bytes_held + document->path.length};
    lru_add(&cache->documents, &limits, &document_hold(document)->cached);
    cache->sweep.expire = sweep;
    if (!timer_is_running(&cache->sweep))
        timer_start(&cache->sweep, LIFE_MS);
}

void document_cache_clear(void)
{
    lru_clear(&own_cache()->documents);
    timer_stop(&own_cache()->sweep);
}
