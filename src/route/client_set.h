/*
 * The clients that a route's match_client lines take: those in a range of any plain line, or all if there is
 * no such line, less those in a range of any `not` line. NULL takes all.
 *
 * It is a binary tree of addresses, so sets compare exactly, however their ranges were cut up.
 */
#pragma once

#include "config/config.h"
#include "net/cidr.h"

enum { RANGE_MOST_BITS = 128, RANGE_V4_OFFSET_BITS = 96 };

struct client_range {
    struct cidr cidr;
    struct slice text;
    const struct setting *line;
};

struct client_set {
    struct client_node *root;
    struct client_range *ranges; /* of the plain lines */
    size_t range_count;
    bool excludes; /* it has a `not` line */
};

/* The way from the root to a range has this many turns. The first chooses the family, so ::/0 holds no IPv4.
 */
static inline unsigned range_depth(const struct cidr *range)
{
    return 1U + range->bits - (ip_is_v4(&range->start) ? RANGE_V4_OFFSET_BITS : 0);
}

/* 0 or 1. */
static inline unsigned range_turn(const struct cidr *range, unsigned depth)
{
    bool is_v4 = ip_is_v4(&range->start);

    if (!depth)
        return is_v4;

    unsigned bit = depth - 1 + (is_v4 ? RANGE_V4_OFFSET_BITS : 0);
    return range->start.bytes[bit / 8] >> (7 - bit % 8) & 1;
}

const struct client_set *client_set_compile(struct arena *arena, const struct setting *lines,
                                            struct report *report);

/* These three take no NULL. */
bool client_set_has(const struct client_set *set, const struct ip *ip);
bool client_set_has_some_of(const struct client_set *set, const struct cidr *range);
bool client_set_is_empty(const struct client_set *set);

bool client_sets_overlap(const struct client_set *a, const struct client_set *b);
bool client_set_covers(const struct client_set *wide, const struct client_set *narrow);

/* The key and its lines, without a newline. */
void client_set_describe(const struct setting *lines, struct buffer *out);
