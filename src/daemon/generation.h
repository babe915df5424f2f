/* One reading of the config, with all that was compiled from it. */
#pragma once

#include <stdatomic.h>

#include "loop/loop.h"
#include "proxy/runtime_config.h"
#include "tls/terminator.h"

/* Where the config comes from: a file, or else addresses from the command line. */
struct source {
    const char *path;
    const char **listen, **to;
    size_t listen_count, to_count;
};

/* One address of one listener, or of the admin port. */
struct listener_address {
    struct address address;
    const struct listener_config *config;
    struct origin origin;
    struct listen_socket *socket;        /* once bound */
    bool admin;                          /* then `listener` holds only a name and socket options */
    const struct terminator *terminator; /* NULL for plain HTTP */
};

struct generation {
    struct arena arena;
    const struct config *config;
    const struct runtime_config *runtime;
    const struct terminator **terminators; /* by listener */
    struct listener_address *addresses;
    size_t address_count;

    struct generation_ref *refs;
    atomic_size_t holders;
    struct loop *home;
    struct message unused;
};

/*
 * Reads and compiles: everything but binding. Blocks. NULL, with the reasons in the report, if it is not fit
 * to serve. `previous` is the one being served, or NULL; the first one to be loaded sets worker_count.
 */
struct generation *generation_load(const struct source *source, const struct generation *previous,
                                   struct report *report);

/* For one that was never published. */
void generation_free(struct generation *generation);

/* On the control thread. It is freed there, once it is retired and no worker's view is pinned. */
void generation_publish(struct generation *generation);
void generation_retire(struct generation *generation);

/* Each worker pins its view at least once. */
struct config_ref *generation_ref(const struct generation *generation, size_t worker);

/* NULL if the generation, which may be NULL, has none for that address. */
struct listener_address *generation_find_address(const struct generation *generation,
                                                 const struct address *address);
