/* The keys that may have signed a token. No I/O. A set never changes, and any thread may hold it. */
#pragma once

#include <openssl/types.h>
#include <stdatomic.h>

#include "auth/jose.h"

enum { KEY_SET_MOST_BYTES = 1024 * 1024, KEY_SET_MOST_KEYS = 256, KEY_SET_MOST_TRIES = 16 };

struct token_key {
    EVP_PKEY *key;
    char *id;            /* or NULL */
    unsigned algorithms; /* those that its type, and its `alg` if any, allow */
};

struct key_set {
    atomic_size_t holders;
    uint64_t edition; /* not 0, and no other set of this process has it */
    size_t count;
    struct token_key keys[KEY_SET_MOST_KEYS];
};

/* Both leave out keys that are weak, malformed, or not for these algorithms, so the set may be empty. NULL
 * with `*fault` set if the text as a whole is unfit. */
struct key_set *key_set_from_jwks(struct slice text, const char **fault);
struct key_set *key_set_from_pem(struct slice text, const char **fault);

/* Both pass over NULL. */
struct key_set *key_set_hold(struct key_set *set);
void key_set_release(struct key_set *set);
