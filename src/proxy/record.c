#include "proxy/record.h"

#include "base/memory.h"
#include "loop/clock.h"
#include "metrics/route_stats.h"
#include "proxy/access_log.h"

/* The log shows what the client asked for. Any route that it has been through may have called a part secret.
 */
static void prepare_for_log(struct dispatch *dispatch)
{
    struct request *request = &dispatch->request;
    struct head *forwarded = request->head;
    const struct route *route =
        request->restarted ? dispatch->routing->default_route : dispatch->choice.route;

    if (request->restarted) {
        request->head = request->received;
        request_examine(request);
    }
    if (request->head && route->settings->secrets)
        access_log_redact(request, route->settings->secrets);
    request->head = forwarded;
}

static void write_line(const struct access_log *log, struct request *request)
{
    if (request->restarted)
        request->head = request->received;
    access_log_write(log, request);
}

struct record *record_detach(struct dispatch *dispatch)
{
    const struct route *route = dispatch->choice.route;
    struct record *record = memory_take(sizeof *record);

    if (!record)
        return NULL;
    *record = (struct record){route_stats_hold(route->stats), route->settings->timeouts, clock_now_us(),
                              route->settings->logged};
    prepare_for_log(dispatch);
    dispatch_detach_config(dispatch);
    dispatch->request.route = route_stats_name(record->stats);
    return record;
}

static void count(struct route_stats *stats, const struct request *request, uint64_t until_us)
{
    route_stats_add(stats, &(struct route_sample){request->status, until_us - request->started_us,
                                                  request->bytes_in, request->bytes_out});
}

void record_finish(struct record *record, struct dispatch *dispatch, const struct access_log *log)
{
    struct request *request = &dispatch->request;

    if (record) {
        count(record->stats, request, record->detached_us);
        if (log && record->logged)
            write_line(log, request);
        route_stats_release(record->stats);
        memory_give(record, sizeof *record);
        return;
    }
    count(dispatch->choice.route->stats, request, clock_now_us());
    if (log && dispatch->choice.route->settings->logged) {
        prepare_for_log(dispatch);
        write_line(log, request);
    }
}
