/*
 * Entries, filed by host and then by path segment. A search visits no node twice, and only those that the
 * request's path leads to. Of many regexes in one place, it tries those that a regex_index leaves.
 */
#pragma once

#include "route/condition_index.h"

enum { TREE_MOST_UNINDEXED = 8 }; /* entries at one place */

struct node {
    struct table literals; /* by decoded segment */
    const struct entry *entries;
    struct condition_index *index; /* the same entries, where they are many */
    struct branch *parameters;
    struct branch *regexes; /* only at a host's root */
};

/* Zeroed, it is empty. */
struct tree {
    struct table exact_hosts, wildcard_hosts;
    struct node any_host;
    struct table branches;     /* by their keys, for adding */
    struct tree_crowd *crowds; /* what tree_finish is to index */
    int64_t top_priority;
    bool caseless; /* set before anything is added */
};

struct tree_search {
    const struct listener_config *listener;
    const struct request *request;
    struct slice path;
    /* If set, it is shown each entry whose host and path match, and no winner is chosen. */
    void (*observe)(struct tree_search *search, const struct entry *entry);
    /* Of entries that are equal but for letter case, a guarded one with other rules than this wins. */
    const struct rule *incumbent;

    const struct entry *winner;
    uint32_t matched_length; /* of the path, by the winner's segments */
    enum http_error error;   /* which voids the winner */
    enum verdict verdict;    /* on the winner's conditions */
    bool observes_few;       /* set with `observe` if that needs only those whose conditions may hold */
};

/* Adds a copy, and returns it. */
const struct entry *tree_add(struct tree *tree, struct arena *arena, struct entry entry);

/* After the last tree_add. It makes searches quicker, and changes no winner. */
void tree_finish(struct tree *tree, struct arena *arena);

/* Whether some entry asks for this host, by name or by wildcard. */
bool tree_has_host(const struct tree *tree, struct slice host);

void tree_search(const struct tree *tree, struct tree_search *search);
