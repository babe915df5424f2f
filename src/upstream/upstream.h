/* An [upstream] section, compiled. Read-only and shared; it lives as long as its config's arena. */
#pragma once

#include "base/table.h"
#include "config/config.h"
#include "upstream/server.h"

struct upstream {
    const struct upstream_config *config;
    struct server **servers;
    size_t server_count;
    struct table servers_by_label;
};

/* Blocks on names. Takes over the servers that it shares with `previous`, the same upstream in the last
 * config, or NULL. */
struct upstream *upstream_compile(struct arena *arena, const struct upstream_config *config,
                                  const struct upstream *previous, struct report *report);

/* At a commit: retires the servers that `next`, which may be NULL, does not have. */
void upstream_retire(const struct upstream *upstream, const struct upstream *next);

/* This thread's pool for a server, under this upstream's settings. */
struct pool *upstream_pool(const struct upstream *upstream, size_t index);
