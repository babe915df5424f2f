#include "auth/credential_cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/list.h"
#include "base/random.h"

enum {
    MOST_ENTRIES = 4096,
    MOST_BYTES = 4 << 20,
    MOST_ENTRY_BYTES = 32 << 10,
    /* A token ends with its signature, so its end tells it from the others. */
    HASHED_BYTES = 48,
    /* Bounds a look-up among credentials that do end alike. */
    MOST_IN_CHAIN = 8,
};

struct entry {
    struct list by_use;
    struct entry *next;
    uint64_t hash, verifier;
    uint32_t credential_length, value_length;
    char bytes[]; /* the credential, then the value */
};

struct memo {
    struct list by_use; /* the stalest first */
    size_t count, bytes;
    uint64_t secret[2];
    struct entry *chains[MOST_ENTRIES];
};

static _Thread_local struct memo *own;
static pthread_key_t exit_key;
static bool has_exit_key;

uint64_t credential_cache_new_verifier(void)
{
    static _Atomic uint64_t last;

    return ++last;
}

static size_t entry_size(const struct entry *entry)
{
    return sizeof *entry + entry->credential_length + entry->value_length;
}

static void forget(struct memo *memo, struct entry *entry)
{
    struct entry **link = &memo->chains[entry->hash % MOST_ENTRIES];

    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    list_remove(&entry->by_use);
    memo->count--;
    memo->bytes -= entry_size(entry);
    explicit_bzero(entry->bytes, entry->credential_length);
    free(entry);
}

static void forget_stalest(struct memo *memo)
{
    forget(memo, CONTAINER_OF(list_shift(&memo->by_use), struct entry, by_use));
}

static void memo_free(void *argument)
{
    struct memo *memo = argument;

    while (memo->count)
        forget_stalest(memo);
    free(memo);
    own = NULL;
}

static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, memo_free) == 0;
}

static struct memo *memo_create(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct memo *memo = calloc(1, sizeof *memo);

    pthread_once(&once, create_exit_key);
    if (!memo || !has_exit_key || pthread_setspecific(exit_key, memo) != 0) {
        free(memo);
        return NULL;
    }
    list_init(&memo->by_use);
    random_fill(memo->secret, sizeof memo->secret);
    return memo;
}

static uint64_t hash_of(const struct memo *memo, uint64_t verifier, struct slice credential)
{
    struct slice end = slice_skip(credential, credential.length - LESSER(credential.length, HASHED_BYTES));

    return hash_keyed(end, memo->secret) ^ hash_mix(verifier);
}

/* In constant time, as CRYPTO_memcmp is, but by words. */
static bool are_same(const char *a, const char *b, size_t length)
{
    uint64_t difference = 0, x, y;
    size_t i = 0;

    for (; i + sizeof x <= length; i += sizeof x) {
        memcpy(&x, a + i, sizeof x);
        memcpy(&y, b + i, sizeof y);
        difference |= x ^ y;
        __asm__("" : "+r"(difference)); /* the compiler must not learn that it could stop */
    }
    for (; i < length; i++) {
        difference |= (uint8_t)(a[i] ^ b[i]);
        __asm__("" : "+r"(difference));
    }
    return difference == 0;
}

static bool holds(const struct entry *entry, uint64_t hash, uint64_t verifier, struct slice credential)
{
    return entry->hash == hash && entry->verifier == verifier &&
           entry->credential_length == credential.length &&
           are_same(entry->bytes, credential.data, credential.length);
}

struct slice credential_cache_find(uint64_t verifier, struct slice credential)
{
    struct memo *memo = own;

    if (!memo || !credential.length)
        return NO_SLICE;

    uint64_t hash = hash_of(memo, verifier, credential);
    struct entry *entry = memo->chains[hash % MOST_ENTRIES];
    while (entry && !holds(entry, hash, verifier, credential))
        entry = entry->next;
    if (!entry)
        return NO_SLICE;
    list_remove(&entry->by_use);
    list_append(&memo->by_use, &entry->by_use);
    return (struct slice){entry->bytes + entry->credential_length, entry->value_length};
}

static void make_room(struct memo *memo, uint64_t hash, uint64_t verifier, struct slice credential,
                      size_t size)
{
    struct entry *entry = memo->chains[hash % MOST_ENTRIES];

    for (size_t place = 1; entry && place < MOST_IN_CHAIN && !holds(entry, hash, verifier, credential);
         place++)
        entry = entry->next;
    if (entry)
        forget(memo, entry);
    while (memo->count == MOST_ENTRIES || memo->bytes + size > MOST_BYTES)
        forget_stalest(memo);
}

void credential_cache_add(uint64_t verifier, struct slice credential, struct slice value)
{
    size_t size = sizeof(struct entry) + credential.length + value.length;

    if (!own)
        own = memo_create();
    if (!own || !credential.length || size > MOST_ENTRY_BYTES)
        return;

    struct memo *memo = own;
    uint64_t hash = hash_of(memo, verifier, credential);
    make_room(memo, hash, verifier, credential, size);

    struct entry *entry = malloc(size), **chain = &memo->chains[hash % MOST_ENTRIES];
    if (!entry)
        return;
    *entry = (struct entry){.next = *chain,
                            .hash = hash,
                            .verifier = verifier,
                            .credential_length = (uint32_t)credential.length,
                            .value_length = (uint32_t)value.length};
    memcpy(entry->bytes, credential.data, credential.length);
    if (value.length)
        memcpy(entry->bytes + credential.length, value.data, value.length);
    *chain = entry;
    list_append(&memo->by_use, &entry->by_use);
    memo->count++;
    memo->bytes += size;
}
