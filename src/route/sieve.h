/*
 * Entries, filed by a value that their conditions demand of a field, a cookie or the query. Those that demand
 * another value are passed over unseen, so a thousand tenants on one path cost no more than ten.
 */
#pragma once

#include "route/entry.h"

/* Zeroed, it is empty. */
struct sieve {
    const struct grain *loose; /* those that demand no value */
    struct mesh *meshes;
};

/* True ends the walk. */
typedef bool sieve_visit(const struct entry *entry, void *context);

void sieve_add(struct sieve *sieve, struct arena *arena, const struct entry *entry);

/* Visits at least those whose conditions the request meets. */
void sieve_walk(const struct sieve *sieve, const struct request *request, sieve_visit *visit, void *context);

/* Visits at least those whose conditions overlap these. Returns the one that ended the walk, or NULL. */
const struct entry *sieve_find(const struct sieve *sieve, const struct conditions *conditions,
                               sieve_visit *visit, void *context);
