#include "client/address_count.h"

#include <errno.h>
#include <pthread.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/random.h"
#include "net/cidr.h"

enum { SHARDS = 64, BUCKETS_PER_SHARD = 1024 };

struct subject {
    uint64_t scope;
    struct ip ip;
};

struct address_count {
    struct address_count *next;
    struct subject subject;
    uint64_t hash, count;
};

struct shard {
    pthread_mutex_t lock;
    struct address_count *buckets[BUCKETS_PER_SHARD];
};

/* Its pages stay untouched until a listener counts. */
static struct shard shards[SHARDS];
static uint64_t key[2];

static void set_up(void)
{
    random_fill(key, sizeof key);
    for (size_t i = 0; i < SHARDS; i++)
        pthread_mutex_init(&shards[i].lock, NULL);
}

/* Where the subject's count hangs, or would. */
static struct address_count **find(struct shard *shard, uint64_t hash, const struct subject *subject)
{
    struct address_count **place = &shard->buckets[hash / SHARDS % BUCKETS_PER_SHARD];

    while (*place && memcmp(&(*place)->subject, subject, sizeof *subject) != 0)
        place = &(*place)->next;
    return place;
}

struct address_count *address_count_enter(uint64_t scope, struct ip ip, uint64_t limit)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct subject subject = {scope, ip_of_one_client(ip)};

    pthread_once(&once, set_up);

    uint64_t hash = hash_keyed((struct slice){(const char *)&subject, sizeof subject}, key);
    struct shard *shard = &shards[hash % SHARDS];
    pthread_mutex_lock(&shard->lock);

    struct address_count **place = find(shard, hash, &subject), *count = *place;
    bool full = (count ? count->count : 0) >= limit;
    if (full) {
        count = NULL;
    } else if (count) {
        count->count++;
    } else if ((count = memory_take(sizeof *count))) {
        *count = (struct address_count){.subject = subject, .hash = hash, .count = 1};
        *place = count;
    }
    pthread_mutex_unlock(&shard->lock);
    if (!count)
        errno = full ? EUSERS : ENOMEM;
    return count;
}

void address_count_leave(struct address_count *count)
{
    if (!count)
        return;

    struct shard *shard = &shards[count->hash % SHARDS];
    pthread_mutex_lock(&shard->lock);

    bool last = --count->count == 0;
    if (last)
        *find(shard, count->hash, &count->subject) = count->next;
    pthread_mutex_unlock(&shard->lock);
    if (last)
        memory_give(count, sizeof *count);
}

uint64_t address_count_scope(const struct address_count *count)
{
    return count->subject.scope;
}
