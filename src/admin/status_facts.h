/* Gathers what the forms of the status show. On the control thread; no worker is asked or held up. */
#pragma once

#include "listener/listener_set.h"
#include "metrics/route_stats.h"
#include "proxy/runtime_config.h"
#include "upstream/state.h"

struct daemon_facts {
    const struct runtime_config *runtime;
    const struct listener_set *listeners;
    uint64_t reloads_succeeded, reloads_failed; /* in this process */
    bool last_reload_failed;
};

struct route_facts {
    const char *name; /* "" for the requests that matched no route */
    uint64_t requests;
    uint64_t by_class[10]; /* by the status's first digit */
    struct route_totals totals;
};

struct server_facts {
    const struct server_entry *entry;
    const char *address;
    bool up, draining;
    char cause[128]; /* of being down, or "" */
    uint64_t active, idle, errors;
    uint64_t counts[SERVER_COUNTS];
};

/* What is being served from now on. Keeps the pointers until the next call. */
void status_set_config(const struct runtime_config *runtime, const struct listener_set *listeners);
void status_count_reload(bool succeeded);

const struct daemon_facts *status_daemon(void);

/* Each fills in the facts of the one with that index, or returns false past the last. */
bool status_route(const struct runtime_config *runtime, size_t index, struct route_facts *facts);
bool status_server(const struct upstream *upstream, size_t index, struct server_facts *facts);

uint64_t status_queued(const struct upstream *upstream);

/* Calendar time. */
uint64_t status_started_at_s(void);
uint64_t status_uptime_s(void);
