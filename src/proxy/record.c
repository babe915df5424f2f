#include "proxy/record.h"

#include "proxy/access_log.h"

void record_begin(struct record *record, struct request *request, struct config_ref *ref)
{
    *record = (struct record){.ref = config_pin(ref), .stats = ref->runtime->unrouted_stats, .logged = true};
    request->trace.wanted = access_log_traces(ref->runtime->access_log);
}

void record_route(struct record *record, struct request *request, const struct route *route)
{
    record->route = route;
    record->stats = route->stats;
    record->logged = route->settings->logged;
    request->route = route->name;
    __builtin_prefetch(route->stats);
}

static void redact(const struct record *record, struct request *request)
{
    if (!record->ref || !request->head)
        return;

    const struct setting *names =
        record->route ? record->route->settings->secrets : record->ref->runtime->unrouted_secrets;
    if (names)
        access_log_redact(request, names);
}

void record_let_go(struct record *record, struct request *request)
{
    redact(record, request);
    if (record->route)
        chain_let_go(record->route->chain, request);
    request->route = route_stats_name(route_stats_hold(record->stats));
    config_unpin(record->ref);
    record->ref = NULL;
    record->route = NULL;
    record->let_go_at_us = clock_now_us();
}

void record_finish(struct record *record, struct request *request, const struct access_log *log)
{
    uint64_t until_us = record->ref ? clock_now_us() : record->let_go_at_us;

    route_stats_add(record->stats, &(struct route_sample){request->status, until_us - request->started_us,
                                                          request->bytes_in, request->bytes_out});
    if (log && record->logged) {
        redact(record, request);
        access_log_write(log, request);
    }
    if (record->ref)
        config_unpin(record->ref);
    else
        route_stats_release(record->stats);
}
