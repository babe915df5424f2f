/*
 * The part of an upstream that outlives configs: its servers, their checks, its queue and its retry budget.
 * The control thread keeps the roster up to date with the config and DNS; each worker picks a new one up at
 * its next request.
 */
#pragma once

#include "upstream/queue.h"
#include "upstream/roster.h"
#include "upstream/upstream.h"

/* One thread's share of a cluster. */
struct lane {
    _Alignas(CACHE_LINE) struct roster *roster; /* held */
    size_t turns[2];                            /* the next of each tier */
    uint64_t requests, retries, halved_at_ms;   /* recent ones, for the retry budget */
};

struct cluster {
    struct roster *_Atomic roster; /* replaced under the lock; NULL until the first commit */
    struct queue *queue;

    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    atomic_uint holders;
    _Atomic uint64_t spare_retries_at_ms; /* the clock of the retries that all workers share */

    /* The control thread's. */
    const struct upstream *upstream; /* of the config being served; NULL once retired */
    struct followed_name *names;
    struct timer rebuild;
    struct loop *home;
    struct message connect_failed;

    struct lane lanes[]; /* by thread index */
};

/* With one holder, or NULL. One that has been committed is let go of last on the control thread. */
struct cluster *cluster_create(void);
struct cluster *cluster_hold(struct cluster *cluster);
void cluster_release(struct cluster *cluster);

/* On the control thread. Follows this upstream's settings from now on. Short of memory, it keeps trying. */
void cluster_commit(struct cluster *cluster, const struct upstream *upstream);
void cluster_retire(struct cluster *cluster);

/* This thread's lane, with the newest roster. Members of the previous one may be gone after this. */
struct lane *cluster_lane(struct cluster *cluster);

/* Any thread. An address that came from DNS could not be reached, so the answer may be stale. */
void cluster_doubt_names(struct cluster *cluster);
