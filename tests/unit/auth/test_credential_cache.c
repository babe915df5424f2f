#include <pthread.h>

#include "auth/credential_cache.h"
#include "base/context.h"
#include "base/macros.h"
#include "unit.h"

static bool knows(uint64_t verifier, struct slice credential)
{
    return credential_cache_find(verifier, credential).data != NULL;
}

TEST(the_latest_value_is_kept_for_its_verifier)
{
    uint64_t verifier = credential_cache_new_verifier();

    credential_cache_add(verifier, SLICE("token"), SLICE("old"));
    credential_cache_add(verifier, SLICE("token"), SLICE("new"));
    ck_assert(slice_equal(credential_cache_find(verifier, SLICE("token")), SLICE("new")));
    ck_assert(!knows(credential_cache_new_verifier(), SLICE("token")));
}

TEST(every_byte_of_a_credential_counts)
{
    char token[701] = {0};
    struct slice credential = {token, sizeof token};

    credential_cache_add(1, credential, NO_SLICE);
    for (size_t i = 0; i < sizeof token; i++) {
        token[i] = 1;
        ck_assert(!knows(1, credential));
        token[i] = 0;
    }
    ck_assert(!knows(1, slice_skip(credential, 1)));
    ck_assert(knows(1, credential));
}

TEST(the_stalest_credential_makes_room)
{
    credential_cache_add(1, SLICE("stale"), NO_SLICE);
    for (uint64_t i = 0; i < 10000; i++)
        credential_cache_add(1, (struct slice){(const char *)&i, sizeof i}, NO_SLICE);
    credential_cache_add(1, SLICE("fresh"), NO_SLICE);
    ck_assert(!knows(1, SLICE("stale")));
    ck_assert(knows(1, SLICE("fresh")));
}

static void *keep_elsewhere(void *argument)
{
    credential_cache_add(1, SLICE("token"), NO_SLICE);
    context_stop();
    return argument;
}

TEST(each_thread_has_its_own)
{
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, keep_elsewhere, NULL), 0);
    pthread_join(thread, NULL);
    ck_assert(!knows(1, SLICE("token")));
}
