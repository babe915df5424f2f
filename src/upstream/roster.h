/* The servers of an upstream at one moment, laid out for choosing among them. Shared and read-only. */
#pragma once

#include "base/table.h"
#include "upstream/server.h"

struct member {
    struct server *server;
    unsigned weight;
    bool backup, drain;
    bool named;     /* found through DNS */
    bool paired;    /* its name has other addresses too */
    char token[16]; /* the value of its sticky cookie */
};

/* A place in an order of members: a turn in a rotation, or a point on a hash ring. */
struct point {
    uint32_t position, member;
};

/* The primaries, or the backups. */
struct tier {
    struct point *turns; /* each member as often as its weight, evenly spread; as written for `first` */
    struct point *ring;  /* for `hash` only */
    size_t turn_count, ring_count;
};

struct roster {
    struct arena arena;
    atomic_uint holders;
    struct member *members;
    size_t member_count;
    struct tier tiers[2]; /* indexed by `backup` */
    struct table by_label, by_token;
    bool settled; /* no name waits for its first answer */
};

struct upstream;
struct discovery;

/*
 * On the control thread. `discoveries` go with the upstream's lines. Servers that `previous`, which may be
 * NULL, has are taken over. With one holder, or NULL if memory ran out.
 */
struct roster *roster_build(const struct upstream *upstream, struct discovery *const *discoveries,
                            const struct roster *previous);

/* Any thread. NULL is ignored. */
struct roster *roster_hold(struct roster *roster);
void roster_release(struct roster *roster);

/* NULL if the roster, which may be NULL, has none with that address. */
const struct member *roster_find(const struct roster *roster, const char *label);

/* The sticky cookie's value for a server. */
void roster_token(const struct upstream *upstream, const struct server *server, char token[16]);
