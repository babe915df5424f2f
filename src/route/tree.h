/*
 * Entries, filed by host and then by path segment. A search visits no node twice, and only those that the
 * request's path leads to. Regexes alone are tried one by one.
 */
#pragma once

#include "route/entry.h"

struct node {
    struct table literals; /* by decoded segment */
    const struct entry *entries;
    struct branch *parameters;
    struct branch *regexes; /* only at a host's root */
};

/* Zeroed, it is empty. */
struct tree {
    struct table exact_hosts, wildcard_hosts;
    struct node any_host;
    int64_t top_priority;
    bool caseless; /* set before anything is added */
};

struct search {
    const struct listener_config *listener;
    const struct request *request;
    struct slice path;
    /* If set, it is shown each entry whose host and path match, and no winner is chosen. */
    void (*observe)(struct search *search, const struct entry *entry);
    /* Of entries that are equal but for letter case, a guarded one of another route than this wins. */
    const struct route_config *incumbent;

    const struct entry *winner;
    size_t matched_length; /* of the path, by the winner's segments */
    enum http_error error; /* which voids the winner */
};

/* Adds a copy, and returns it. Its `next` are the others at the same place. */
const struct entry *tree_add(struct tree *tree, struct arena *arena, struct entry entry);

void tree_search(const struct tree *tree, struct search *search);
