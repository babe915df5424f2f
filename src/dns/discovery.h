/*
 * Keeps one DNS name's addresses up to date, without ever blocking. All on the control thread's loop.
 *
 * An answer is refreshed by its TTL, and a failed lookup keeps the last good answer. A name that the servers
 * deny twice, a second apart, loses its addresses. Changes and failures are logged.
 */
#pragma once

#include "dns/discovered.h"

struct discovery;

struct discovery_options {
    const char *name; /* copied */
    uint16_t port;    /* unused for SRV */
    bool srv;
    uint64_t refresh_ms; /* the longest that an answer is kept; may be UNLIMITED */
    /* Called from a task of its own after the first lookup has ended, well or not, and after each change. */
    void (*changed)(void *context);
    void *context;
};

/* Starts the first lookup. NULL if memory ran out. */
struct discovery *discovery_start(const struct discovery_options *options);

/* What one discovery can tell a later one of the same name. */
struct saved_answer {
    struct discovered *entries;
    size_t count;
    uint64_t known_as; /* see resolver.h */
};

/* Read-only, and valid as long as discovery_answer's. */
struct saved_answer discovery_save(const struct discovery *discovery);

/*
 * Right after the start: takes an earlier answer for its last good one, while the first lookup goes on. The
 * entries are altered and then copied. If memory runs out, nothing changes.
 */
void discovery_inherit(struct discovery *discovery, struct saved_answer saved);

/* `changed` is not called again. Not from within that call. */
void discovery_stop(struct discovery *discovery);

void discovery_set_refresh(struct discovery *discovery, uint64_t refresh_ms);

/* An address failed, so look again soon: at most once a second, however often this is called. */
void discovery_refresh_soon(struct discovery *discovery);

/* Whether the first lookup has ended, or an answer was inherited. */
bool discovery_has_looked_up(const struct discovery *discovery);

/* Sorted, without repeats, and empty if the name is withdrawn. Valid until the loop next runs a task or a
 * timer. */
const struct discovered *discovery_answer(const struct discovery *discovery, size_t *count);

/* For all later lookups; none stands for the system's. A change makes every discovery look again. */
void discovery_set_servers(const struct address *servers, size_t count);

/* Frees what is shared, after the last discovery_stop. */
void discovery_finish(void);
