#include "auth/credential_cache.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/context.h"
#include "base/lru.h"

enum { MOST_ENTRY_BYTES = 32 << 10 };

struct cached_credential {
    struct lru_entry entry;
    size_t value_length;
    char bytes[]; /* the credential, then the value */
};

static void clear(void);
CONTEXT_SLOT(struct lru, own_cache, .stop = clear, .stage = STOP_POOLS)

static void clear(void)
{
    lru_clear(own_cache());
}

static void release(struct lru_entry *entry)
{
    struct cached_credential *kept = CONTAINER_OF(entry, struct cached_credential, entry);

    explicit_bzero(kept->bytes, entry->key.length);
    free(kept);
}

/* A token ends with its signature, so its end tells it from the others. */
static const struct lru_limits limits = {
    .most_entries = 4096, .most_bytes = 4 << 20, .hashed_bytes = 48, .release = release};

uint64_t credential_cache_new_verifier(void)
{
    static _Atomic uint64_t last;

    return ++last;
}

struct slice credential_cache_find(uint64_t verifier, struct slice credential)
{
    struct lru_entry *entry = lru_find(own_cache(), verifier, credential);

    if (!entry)
        return NO_SLICE;
    lru_touch(own_cache(), entry);
    return (struct slice){slice_end(entry->key),
                          CONTAINER_OF(entry, struct cached_credential, entry)->value_length};
}

void credential_cache_add(uint64_t verifier, struct slice credential, struct slice value)
{
    size_t size = sizeof(struct cached_credential) + credential.length + value.length;
    struct cached_credential *kept = credential.length && size <= MOST_ENTRY_BYTES ? malloc(size) : NULL;

    if (!kept)
        return;
    *kept =
        (struct cached_credential){{verifier, {kept->bytes, credential.length}, .bytes = size}, value.length};
    memcpy(kept->bytes, credential.data, credential.length);
    if (value.length)
        memcpy(kept->bytes + credential.length, value.data, value.length);
    lru_add(own_cache(), &limits, &kept->entry);
}
