/* A listening address and its sockets. It outlives configs, so neither its queue nor its clients notice a
 * reload. */
#pragma once

#include "server/heritage.h"
#include "server/intake.h"
#include "server/worker.h"

struct gateway {
    struct gate *open;  /* for new clients; the worker's own */
    struct gate *spare; /* made ahead, because a commit cannot fail */
};

struct port {
    struct address address;
    atomic_size_t holders;
    struct intake *intakes;    /* room for one for each worker, or for each socket that was passed */
    size_t bound_count;        /* intakes with a socket */
    size_t running_count;      /* of those, the ones that accept */
    bool activated;            /* its sockets are systemd's */
    struct gateway gateways[]; /* by worker */
};

/* Any thread. The last to let go frees it. */
struct port *port_hold(struct port *port);
void port_release(struct port *port);

/* The rest runs on the control thread. `old` is the generation being served, or NULL. */

/* Gives each binding of `next` its port, binding only what is new. False, with all undone, after reporting
 * why. */
bool ports_prepare(struct generation *next, const struct generation *old, struct report *report);

/* Takes back a ports_prepare that succeeded. */
void ports_undo(const struct generation *next);

/* Once the workers' gates are open: accepts on the ports of `next`, which may be NULL, and on no others. */
void ports_commit(const struct generation *next, const struct generation *old);

/* Once the workers have closed those gates: lets go of the ports that `next` does not have. */
void ports_retire(const struct generation *old, const struct generation *next);

void ports_bequeath(const struct generation *current, struct will *will);

/* A successor has the sockets now, so their files stay when they are closed. */
void ports_disown(void);
