/* An exchange's hold on its config, and what it leaves behind: a log line and a count. */
#pragma once

#include "proxy/runtime_config.h"

struct record {
    struct config_ref *ref;    /* pinned; NULL once let go of */
    const struct route *route; /* likewise, and NULL until one has matched */
    struct route_stats *stats; /* held once the view is not */
    uint64_t let_go_at_us;
    bool logged;
};

void record_begin(struct record *record, struct request *request, struct config_ref *ref);
void record_route(struct record *record, struct request *request, const struct route *route);

/* Keeps what record_finish needs, and unpins the config. The request must need no more forwarding. */
void record_let_go(struct record *record, struct request *request);

/* `log` is that of the config being served now, or NULL. */
void record_finish(struct record *record, struct request *request, const struct access_log *log);
