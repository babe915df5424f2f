#include "net/census.h"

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

struct tally {
    struct tally *next;
    struct subject subject;
    uint64_t hash, count;
};

struct shard {
    pthread_mutex_t lock;
    struct tally *buckets[BUCKETS_PER_SHARD];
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

/* Where the subject's tally hangs, or would. */
static struct tally **find(struct shard *shard, uint64_t hash, const struct subject *subject)
{
    struct tally **place = &shard->buckets[hash / SHARDS % BUCKETS_PER_SHARD];

    while (*place && memcmp(&(*place)->subject, subject, sizeof *subject) != 0)
        place = &(*place)->next;
    return place;
}

struct tally *census_enter(uint64_t scope, struct ip ip, uint64_t limit)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct subject subject = {scope, ip_of_one_client(ip)};

    pthread_once(&once, set_up);

    uint64_t hash = hash_keyed((struct slice){(const char *)&subject, sizeof subject}, key);
    struct shard *shard = &shards[hash % SHARDS];
    pthread_mutex_lock(&shard->lock);

    struct tally **place = find(shard, hash, &subject), *tally = *place;
    bool full = (tally ? tally->count : 0) >= limit;
    if (full) {
        tally = NULL;
    } else if (tally) {
        tally->count++;
    } else if ((tally = memory_take(sizeof *tally))) {
        *tally = (struct tally){.subject = subject, .hash = hash, .count = 1};
        *place = tally;
    }
    pthread_mutex_unlock(&shard->lock);
    if (!tally)
        errno = full ? EUSERS : ENOMEM;
    return tally;
}

void census_leave(struct tally *tally)
{
    if (!tally)
        return;

    struct shard *shard = &shards[tally->hash % SHARDS];
    pthread_mutex_lock(&shard->lock);

    bool last = --tally->count == 0;
    if (last)
        *find(shard, tally->hash, &tally->subject) = tally->next;
    pthread_mutex_unlock(&shard->lock);
    if (last)
        memory_give(tally, sizeof *tally);
}

uint64_t tally_scope(const struct tally *tally)
{
    return tally->subject.scope;
}
