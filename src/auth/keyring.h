/* The present keys of one file or URL. A URL's ring outlives reloads. Any thread, unless said otherwise. */
#pragma once

#include <pthread.h>

#include "auth/key_set.h"
#include "loop/loop.h"
#include "loop/task.h"

struct keyring {
    atomic_size_t holders;
    _Atomic uint64_t edition; /* of `set`, or 0 before the first */
    pthread_mutex_t lock;
    struct key_set *set;

    struct message doubt;
    _Atomic(struct loop *) control; /* NULL unless somebody fetches */
    _Atomic uint64_t next_doubt_ms;
    struct task *fetcher; /* the control thread's; woken by a doubt */
};

/* NULL if memory ran out. */
struct keyring *keyring_create(void);
struct keyring *keyring_hold(struct keyring *ring);
void keyring_release(void *ring);

/* Takes over the set. */
void keyring_replace(struct keyring *ring, struct key_set *set);

/* The present set, held for the caller; NULL before the first. */
struct key_set *keyring_take(struct keyring *ring);

/* A worker has missed a key. Wakes the fetcher, unless that was done a moment ago. */
void keyring_doubt(struct keyring *ring);
