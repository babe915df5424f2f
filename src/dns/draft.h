/*
 * Makes a name's next answer from a round of lookups and its old answer. A target whose lookup failed keeps
 * its old addresses, and so does one that is denied, until that is confirmed. If nothing is left, the same
 * goes for the whole answer.
 */
#pragma once

#include "dns/discovered.h"
#include "dns/resolver.h"

enum { CONFIRMATION_MS = 1000 }; /* a name server that restarts may know nothing for a moment */

/* The lookups that make one answer. */
struct round {
    struct lookup *name;
    struct lookup **targets; /* one for each of the first `target_count` SRV records */
    size_t target_count;
};

struct draft_source {
    const struct round *round; /* all of whose lookups have ended */
    bool srv;
    const char *host; /* these two are unused for SRV */
    uint16_t port;
    const struct discovered *old;
    size_t old_count;
};

/* An answer in the making. Its hosts point into the round and the old answer. */
struct draft {
    struct discovered *entries; /* room for twice MOST_ADDRESSES */
    size_t count;
    uint64_t ttl_ms;
    const char *why;  /* some lookup found nothing */
    bool failed;      /* and was not told that there is nothing */
    bool kept;        /* old addresses stand in for such a lookup */
    bool unconfirmed; /* some of those have been denied */
    bool withdrew;    /* a denial was confirmed */
    bool cut;
};

/* Of a draft that is zeroed but for `ttl_ms`. The caller frees `entries`. False if memory ran out. */
bool draft_fill(struct draft *draft, const struct draft_source *source);

/* Leaves at most MOST_ADDRESSES entries, without repeats and with the backups last. */
void draft_sort_and_cut(struct draft *draft);

/* From the old answer, in more than what has been denied. */
bool draft_differs(const struct draft *draft, const struct draft_source *source);
