/* An exchange's hold on its config, and what it leaves behind: a log line and a count. */
#pragma once

#include "proxy/site.h"

struct record {
    struct view *view;         /* pinned; NULL once let go of */
    const struct route *route; /* likewise, and NULL until one has matched */
    struct route_stats *stats; /* held once the view is not */
    uint64_t let_go_at_us;
    bool logged;
};

void record_begin(struct record *record, struct request *request, struct view *view);
void record_route(struct record *record, struct request *request, const struct route *route);

/* Keeps what record_finish needs, and unpins the config. The request must need no more forwarding. */
void record_let_go(struct record *record, struct request *request);

/* `log` is that of the config being served now, or NULL. */
void record_finish(struct record *record, struct request *request, const struct access_log *log);
