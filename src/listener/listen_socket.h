/* A listening address and its sockets. It outlives configs, so neither its queue nor its clients notice a
 * reload. */
#pragma once

#include "daemon/worker.h"
#include "listener/acceptor.h"
#include "process/handover.h"

struct listener_slot {
    struct worker_listener *open;  /* for new clients; the worker's own */
    struct worker_listener *spare; /* made ahead, because a commit cannot fail */
};

struct listen_socket {
    struct address address;
    atomic_size_t holders;
    struct acceptor *acceptors;   /* room for one for each worker, or for each socket that was passed */
    size_t bound_count;           /* intakes with a socket */
    size_t running_count;         /* of those, the ones that accept */
    bool activated;               /* its sockets are systemd's */
    struct listener_slot slots[]; /* by worker */
};

/* Any thread. The last to let go frees it. */
struct listen_socket *listen_socket_hold(struct listen_socket *socket);
void listen_socket_release(struct listen_socket *socket);

/* The rest runs on the control thread. `old` is the generation being served, or NULL. */

/* Gives each binding of `next` its port, binding only what is new. False, with all undone, after reporting
 * why. */
bool listen_sockets_prepare(struct generation *next, const struct generation *old, struct report *report);

/* Takes back a listen_sockets_prepare that succeeded. */
void listen_sockets_undo(const struct generation *next);

/* Once the workers' gates are open: accepts on the ports of `next`, which may be NULL, and on no others. */
void listen_sockets_commit(const struct generation *next, const struct generation *old);

/* Once the workers have closed those gates: lets go of the ports that `next` does not have. */
void listen_sockets_retire(const struct generation *old, const struct generation *next);

void listen_sockets_save(const struct generation *current, struct handover *handover);

/* A successor has the sockets now, so their files stay when they are closed. */
void listen_sockets_disown(void);
