/*
 * Single DNS lookups through c-ares, all on one thread's loop. c-ares is set up only while a lookup is under
 * way, so an idle resolver holds nothing and a changed resolv.conf is noticed.
 */
#pragma once

#include "loop/task.h"
#include "net/address.h"

enum { MOST_NAME_SERVERS = 16 };

enum lookup_state {
    LOOKUP_PENDING,
    LOOKUP_FOUND,
    LOOKUP_ABSENT, /* a name server said that there is no such record */
    LOOKUP_FAILED, /* nobody said either way */
};

struct service {
    char *target;
    uint16_t port, priority, weight;
};

/* Read-only for its user. */
struct lookup {
    enum lookup_state state;
    const char *why; /* a constant, where it is absent or failed */
    bool timed_out;  /* some query did, so what was found may lack IPv4 or IPv6 */
    uint64_t ttl_ms; /* UNLIMITED for the hosts file */
    size_t count;
    struct address *addresses;
    struct service *services; /* best priority first */
    struct task *task;
};

/* Both wake `task` when the lookup has ended, which may be at once. NULL if memory ran out. */
struct lookup *resolver_find_addresses(const char *name, uint16_t port, struct task *task);
struct lookup *resolver_find_services(const char *name, struct task *task);

/* At any time; the task is not woken afterwards. NULL is ignored. */
void lookup_release(struct lookup *lookup);

/* None stands for the system's. Returns whether that is a change, in which case pending lookups fail. */
bool resolver_set_servers(const struct address *servers, size_t count);

/* Fails the pending lookups and frees what is shared. */
void resolver_close(void);
