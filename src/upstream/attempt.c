/*
 * A request's way to a connection that is ready.
 *
 *     CHOOSING     ask the balancer, then take a pooled connection, take one over, dial, queue or pause
 *     PAUSED       wait, then choose again: for DNS, descriptors, a restart, or a server that refuses streams
 *     BACKLOGGED   the same for a unix socket whose backlog is full, which says so at once where TCP waits
 *     QUEUED       every server that would do is at max_connections; wait for a connection or a place
 *     TAKING_OVER  wait for another worker to hand over an idle connection
 *     CONNECTING   wait for a new connection, which another request may have dialled, and for room on it
 *     CONNECTED    the owner uses the connection
 *     FAILED       no server is to be had
 *
 * A failure to connect, or one that the owner reports once CONNECTED, leads back to CHOOSING or PAUSED if
 * retry_decide allows it. What a try shows of its server goes to attempt_health.c.
 */
#include "upstream/attempt.h"

#include <errno.h>

#include "loop/thread_index.h"
#include "request/error_log.h"
#include "request/tracing.h"
#include "server/affinity.h"
#include "server/late_connect.h"
#include "server/takeover.h"
#include "upstream/attempt_health.h"

enum {
    REDIAL_MS = 50,
    SHORT_PAUSE_MS = 5,
    /* A queued request looks round this often, since its server may have failed or another returned. */
    QUEUE_REVIEW_MS = 100,
    /* The other worker may be in a long turn, or have used the connection itself. */
    TAKEOVER_MS = 50,
    MOST_TAKEOVERS = 3,
    /* Time for idle connections to give way. */
    DESCRIPTOR_WAIT_MS = 100,
};

static void on_timeout(struct timer *timer)
{
    struct attempt *attempt = CONTAINER_OF(timer, struct attempt, timer);

    attempt->expired = true;
    task_wake(attempt->waiter.task);
}

static const char *keep_name(const struct request *request, const char *name)
{
    return request->trace.wanted ? head_copy(request->head, (struct slice){name, strlen(name) + 1}).data
                                 : NULL;
}

static void trace_try(struct attempt *attempt, const struct server *server, bool reused)
{
    struct trace *trace = &attempt->request->trace;

    trace->server = keep_name(attempt->request, server->label);
    trace->tries += trace->tries < UINT8_MAX;
    trace->reused = reused;
}

static void note_queue(struct attempt *attempt, bool joined)
{
    if (tracing_is_sampled(attempt->request))
        attempt->request->tracing->methods->note_queue(attempt->request, joined);
}

void attempt_init(struct attempt *attempt, const struct upstream *upstream, struct request *request,
                  struct task *owner)
{
    *attempt = (struct attempt){
        .upstream = upstream, .request = request, .waiter.task = owner, .timer.expire = on_timeout};
    request->trace.upstream = keep_name(request, upstream_name(upstream));
    retry_note_request(upstream_state_local(upstream->state));
}

static void wait_in(struct attempt *attempt, enum attempt_state state, uint64_t delay_ms)
{
    attempt->state = (uint8_t)state;
    attempt->expired = false;
    timer_start(&attempt->timer, delay_ms);
}

/* What is left of a limit that runs from the first call since the last try. */
static uint64_t time_left_ms(struct attempt *attempt, uint64_t limit_ms)
{
    if (!attempt->waiting_since_ms)
        attempt->waiting_since_ms = clock_now_ms();
    return limit_ms - LESSER(clock_now_ms() - attempt->waiting_since_ms, limit_ms);
}

static void give_up(struct attempt *attempt, enum http_error error, const char *advice)
{
    if (advice)
        request_log(attempt->request, LEVEL_ERROR, "upstream %s: %s: %s", upstream_name(attempt->upstream),
                    http_error_info(error)->type, advice);
    attempt->error = (uint8_t)error;
    attempt->state = ATTEMPT_FAILED;
}

static void connected(struct attempt *attempt)
{
    struct server_stats *stats = &attempt->connection->pool->stats;

    server_stats_count(stats, SERVER_REQUESTS);
    if (attempt->connection->reused)
        server_stats_count(stats, SERVER_REUSES);
    timer_stop(&attempt->timer);
    attempt->asked_us = clock_now_us();
    attempt->state = ATTEMPT_CONNECTED;
    if (UNLIKELY(attempt->try_kind == TRY_TRIAL) && head_has_body(attempt->request->head))
        health_note_trial_wait(&attempt->connection->pool->server->health, true);
    trace_try(attempt, attempt->connection->pool->server, attempt->connection->reused);
}

static bool retry(struct attempt *attempt, struct server *server, struct failure failure)
{
    enum retry decision = retry_decide(attempt->upstream, &attempt->retries, failure);

    if (decision == RETRY_NEVER)
        return false;
    server_stats_count(&server_pool(server)->stats, SERVER_RETRIES);
    attempt_cancel_try(attempt, server);
    attempt->error = (uint8_t)failure.error;
    if (decision != RETRY_ON_NEW_CONNECTION)
        tried_add(&attempt->tried, server->id);
    attempt->was_connected = failure.sent;
    attempt->wants_new_connection |= failure.stale;
    attempt->waiting_since_ms = 0;
    attempt->state = ATTEMPT_CHOOSING;
    if (decision == RETRY_AFTER_PAUSE)
        wait_in(attempt, ATTEMPT_PAUSED, REDIAL_MS);
    return true;
}

bool attempt_retry(struct attempt *attempt, struct failure failure)
{
    return retry(attempt, attempt->connection->pool->server, failure);
}

/* Other failures of TLS bring their own. */
static const char *advice_for(enum http_error error)
{
    return error == HTTP_ERROR_TLS_CERTIFICATE ? "; see tls_ca and tls_server_name" : "";
}

static void fail_to_connect(struct attempt *attempt, struct server *server, struct connect_failure failure)
{
    struct upstream_state *state = attempt->upstream->state;
    const struct server_entry *entry = server_set_find(state->locals[thread_index()].servers, server->label);
    bool has_sibling = entry && entry->has_sibling;
    /* Without IPv6, connecting to ::1 fails as if the ports had run out. */
    enum http_error error =
        has_sibling && failure.cause == EADDRNOTAVAIL ? HTTP_ERROR_UNROUTABLE : failure.error;
    const char *text = failure.text;

    trace_try(attempt, server, false);
    if (tracing_is_sampled(attempt->request))
        attempt->request->tracing->methods->end_try(attempt->request, server->upstream_name, server, error);
    server_count_error(server, server_count_of_error(error));
    if (error == HTTP_ERROR_OVERLOADED || failure.of_host)
        attempt_cancel_try(attempt, server);
    else
        attempt_blame(attempt, server, text);
    if (entry && entry->from_dns)
        upstream_state_refresh_names(state);

    bool again = retry(attempt, server,
                       (struct failure){.error = error, .repeatable = true, .has_sibling = has_sibling});
    if (!again)
        give_up(attempt, error, NULL);
    request_log(attempt->request,
                !again        ? LEVEL_ERROR
                : has_sibling ? LEVEL_DEBUG
                              : LEVEL_WARN,
                "upstream %s, server %s: %s: %s%s", server->upstream_name, server->label,
                http_error_info(error)->type, text, again ? "; trying again" : advice_for(error));
}

/* In a place that has been reserved. */
static void dial(struct attempt *attempt, struct pool *pool)
{
    uint64_t limit_ms = attempt->upstream->config->connect_timeout_ms;

    server_stats_count(&pool->stats, SERVER_DIALS);
    if ((attempt->connection = pool_dial(pool, attempt->request, upstream_host_of(attempt->request), 0))) {
        wait_in(attempt, ATTEMPT_CONNECTING, limit_ms);
        return;
    }
    int cause = errno;
    bool lacks_descriptor = cause == EMFILE || cause == ENFILE;
    if (lacks_descriptor && thread_is_worker())
        clients_evict(1);
    if (lacks_descriptor && time_left_ms(attempt, LESSER(limit_ms, DESCRIPTOR_WAIT_MS))) {
        attempt_cancel_try(attempt, pool->server);
        wait_in(attempt, ATTEMPT_PAUSED, SHORT_PAUSE_MS);
    } else if (cause == EAGAIN && attempt->try_kind != TRY_TRIAL && time_left_ms(attempt, limit_ms)) {
        /* A trial that paused would pass from request to request, and keep them all waiting. */
        attempt->backlogged = server_hold(pool->server);
        wait_in(attempt, ATTEMPT_BACKLOGGED, SHORT_PAUSE_MS);
    } else {
        fail_to_connect(attempt, pool->server, connect_failure_of_errno(cause));
    }
}

static struct pool *open_pool(const struct attempt *attempt, struct server *server)
{
    const struct upstream *upstream = attempt->upstream;
    const struct upstream_config *config = upstream->config;
    struct pool *pool = server_pool(server);

    pool->limits = (struct pool_limits){
        .max_idle = upstream->max_idle_per_worker,
        .max_connections = config->max_connections,
        .idle_timeout_ms = config->idle_timeout_ms,
        .ping = {config->ping_interval_ms, config->connect_timeout_ms},
        .shares_load = upstream->balance == BALANCE_LEAST_CONN && worker_count > 1 &&
                       upstream->state->locals[thread_index()].servers->count > 1,
    };
    return pool;
}

static struct upstream_connection *take_idle(const struct attempt *attempt, struct pool *pool)
{
    return pool->server->dial.proxy_protocol ? affinity_take(pool, attempt->request)
                                             : pool_take_idle(pool, upstream_host_of(attempt->request));
}

static bool join_session(struct attempt *attempt, struct pool *pool, uint32_t crowd)
{
    if (list_is_empty(&pool->shared) ||
        !(attempt->connection = pool_share(pool, upstream_host_of(attempt->request), crowd)))
        return false;
    if (upstream_connection_knows_limit(attempt->connection))
        connected(attempt);
    else
        wait_in(attempt, ATTEMPT_CONNECTING, attempt->upstream->config->connect_timeout_ms);
    return true;
}

static bool reuse_idle(struct attempt *attempt, struct pool *pool)
{
    if ((attempt->connection = take_idle(attempt, pool))) {
        connected(attempt);
        return true;
    }
    if (attempt->takeovers == MOST_TAKEOVERS ||
        !(attempt->takeover = takeover_begin(pool, upstream_host_of(attempt->request), attempt->waiter.task)))
        return false;
    attempt->takeovers++;
    wait_in(attempt, ATTEMPT_TAKING_OVER, TAKEOVER_MS);
    return true;
}

/* Connections from before an ejection may have died unseen, and each would fail a server that is well again.
 */
static bool reuse_connection(struct attempt *attempt, struct pool *pool)
{
    if (UNLIKELY(attempt->try_kind == TRY_TRIAL)) {
        pool_close_idle(pool);
        return false;
    }
    return join_session(attempt, pool, retry_crowd(&attempt->retries)) ||
           (!attempt->wants_new_connection && reuse_idle(attempt, pool));
}

/* Leads to CHOOSING if another worker was quicker. */
static void connect_to(struct attempt *attempt, struct server *server)
{
    struct pool *pool = open_pool(attempt, server);

    if (reuse_connection(attempt, pool))
        return;
    if (server_reserve_connection(server, pool->limits.max_connections)) {
        dial(attempt, pool);
    } else if (!join_session(attempt, pool, UINT32_MAX)) {
        attempt_cancel_try(attempt, server);
        pool_close_oldest(pool);
        attempt->state = ATTEMPT_CHOOSING;
    }
}

static void try_server(struct attempt *attempt, struct choice choice)
{
    if (choice.try_kind == TRY_TRIAL && !health_claim_trial(&choice.entry->server->health))
        return;
    attempt->try_kind = (uint8_t)choice.try_kind;
    connect_to(attempt, choice.entry->server);
}

/* A server that took the last try's connection is a better hope than one that is down. */
static struct choice consult_balancer(const struct attempt *attempt)
{
    bool in_grace = attempt->retries.refused_since_ms;
    /* The control thread fetches keys, and a withdrawn one must not stay because a health check fails. */
    bool all_down = in_grace || attempt->upstream->config->all_down == ALL_DOWN_TRY || !thread_is_worker();
    struct choice choice = {0};

    if (!all_down || attempt->was_connected)
        choice = balancer_choose(attempt->upstream, attempt->request, &attempt->tried, false);
    if (all_down && !choice.entry && !choice.full)
        choice = balancer_choose(attempt->upstream, attempt->request, &attempt->tried, true);
    return choice;
}

/* Places may have been freed since the balancer looked. While a request waits, no connection that it could
 * use is left idle: its pool is reviewed, unless that was done for one ahead. */
static void wait_in_queue(struct attempt *attempt, bool review)
{
    const struct upstream *upstream = attempt->upstream;
    const struct server_set *set = upstream->state->locals[thread_index()].servers;
    uint64_t left_ms = time_left_ms(attempt, upstream->config->queue_timeout_ms);

    for (size_t i = 0; i < set->count && thread_is_worker(); i++) {
        pool_offer_place(set->entries[i].server, upstream->config->max_connections);
        if (review)
            pools_review(set->entries[i].server);
    }
    wait_in(attempt, ATTEMPT_QUEUED, LESSER(left_ms, QUEUE_REVIEW_MS));
}

static void join_queue(struct attempt *attempt, struct queue_need need)
{
    const struct upstream *upstream = attempt->upstream;

    attempt->queued =
        queue_join(upstream->state->queue, upstream->config->queue_size, need, attempt->waiter.task);
    if (!attempt->queued) {
        give_up(attempt, HTTP_ERROR_QUEUE_FULL,
                "the queue is full; add servers, or raise max_connections or queue_size");
        return;
    }
    note_queue(attempt, true);
    wait_in_queue(attempt, !queue_is_following(attempt->queued));
}

static void find_no_server(struct attempt *attempt)
{
    const struct server_set *set = attempt->upstream->state->locals[thread_index()].servers;

    if ((!set || !set->resolved) && time_left_ms(attempt, attempt->upstream->config->connect_timeout_ms))
        wait_in(attempt, ATTEMPT_PAUSED, SHORT_PAUSE_MS);
    else if (!set || !set->count)
        give_up(attempt, HTTP_ERROR_DNS, "no server's name has an address; check the names, and resolver");
    else if (attempt->error)
        give_up(attempt, attempt->error, NULL);
    else
        give_up(attempt, HTTP_ERROR_NO_SERVER, "every server is down or draining; see all_down");
}

/* The client's place is needed too. */
static void refuse_over_share(struct attempt *attempt)
{
    const struct request *request = attempt->request;

    if (request->client && !request->subrequest && !head_is_multiplexed(request->head))
        request->client->evicted = true;
    give_up(attempt, HTTP_ERROR_OVER_SHARE,
            "its waiting requests hold most descriptors, and the rest are kept for other routes; set its "
            "max_connections, or raise the descriptor limit");
}

static bool get_share(struct attempt *attempt)
{
    enum share_verdict verdict = share_take(&attempt->share, attempt->upstream, attempt->request);

    attempt->has_share = verdict == SHARE_GRANTED;
    if (attempt->has_share)
        attempt->waiting_since_ms = 0;
    else if (verdict == SHARE_WAIT && time_left_ms(attempt, SHARE_PATIENCE_MS))
        wait_in(attempt, ATTEMPT_PAUSED, SHORT_PAUSE_MS);
    else
        refuse_over_share(attempt);
    return attempt->has_share;
}

static void choose(struct attempt *attempt)
{
    struct client *client = attempt->request->client;

    if (!attempt->has_share && !get_share(attempt))
        return;
    if (client && client->attachment &&
        (attempt->connection = affinity_take_private(attempt->request, attempt->upstream->state->queue))) {
        connected(attempt);
        return;
    }
    struct choice choice = consult_balancer(attempt);
    if (choice.entry)
        try_server(attempt, choice);
    else if (choice.full)
        join_queue(attempt, choice.need);
    else
        find_no_server(attempt);
}

/* Out of QUEUED or TAKING_OVER. The grant's server is to be released. */
static struct queue_grant collect_grant(struct attempt *attempt)
{
    struct queue_grant grant =
        attempt->state == ATTEMPT_QUEUED ? queue_leave(attempt->queued) : takeover_end(attempt->takeover);

    note_queue(attempt, false);
    attempt->state = ATTEMPT_CHOOSING;
    if (grant.server)
        open_pool(attempt, grant.server);
    if (grant.connection)
        pool_adopt(server_pool(grant.server), grant.connection);
    return grant;
}

static bool is_usable(const struct attempt *attempt, struct upstream_connection *connection)
{
    return connection->is_stand_in ||
           ((!attempt->wants_new_connection || connection->session) &&
            upstream_connection_serves(connection, upstream_host_of(attempt->request)) &&
            !upstream_connection_is_spent(connection));
}

static void use_grant(struct attempt *attempt, struct queue_grant grant)
{
    if (grant.connection && is_usable(attempt, grant.connection)) {
        attempt->connection = grant.connection;
        connected(attempt);
        return;
    }
    /* The connection's place stays ours. */
    if (grant.connection && server_reserve_connection(grant.server, UNLIMITED))
        pool_put_back(grant.connection, false);
    dial(attempt, server_pool(grant.server));
}

static bool await_takeover(struct attempt *attempt)
{
    if (!takeover_is_answered(attempt->takeover)) {
        if (!attempt->expired)
            return false;
        attempt->takeovers = MOST_TAKEOVERS;
    }
    struct queue_grant grant = collect_grant(attempt);
    if (grant.connection)
        use_grant(attempt, grant);
    else
        connect_to(attempt, grant.server);
    server_release(grant.server);
    return true;
}

static bool await_grant(struct attempt *attempt)
{
    bool in_time = time_left_ms(attempt, attempt->upstream->config->queue_timeout_ms);
    struct choice choice = {0};

    if (!queue_is_granted(attempt->queued)) {
        if (!attempt->expired)
            return false;
        if (in_time && (choice = consult_balancer(attempt)).full) {
            queue_change_need(attempt->queued, choice.need);
            wait_in_queue(attempt, true);
            return false;
        }
    }
    struct queue_grant grant = collect_grant(attempt);
    if (grant.server) {
        attempt->try_kind = health_is_up(&grant.server->health) ? TRY_ORDINARY : TRY_ALL_DOWN;
        use_grant(attempt, grant);
        server_release(grant.server);
    } else if (choice.entry) {
        try_server(attempt, choice);
    } else if (!in_time) {
        give_up(attempt, HTTP_ERROR_QUEUE_TIMEOUT,
                "a request queued in vain; add servers, or raise max_connections or queue_timeout");
    }
    return true;
}

static enum stream_room await_room(struct attempt *attempt)
{
    struct upstream_connection *connection = attempt->connection;
    enum upstream_connection_state state = upstream_connection_await(connection, &attempt->waiter);

    if (state != UPSTREAM_READY)
        return state == UPSTREAM_FAILED ? ROOM_NEVER : ROOM_UNKNOWN;
    return connection->session ? upstream_connection_await_room(connection, &attempt->waiter)
                               : ROOM_FOR_STREAM;
}

static bool await_connection(struct attempt *attempt)
{
    struct upstream_connection *connection = attempt->connection;
    struct server *server = connection->pool->server;
    enum stream_room room = await_room(attempt);

    if (room == ROOM_UNKNOWN && !attempt->expired)
        return false;
    list_remove(&attempt->waiter.entry);
    if (room == ROOM_FOR_STREAM) {
        connected(attempt);
        return true;
    }
    if (room == ROOM_TAKEN) {
        attempt_cancel_try(attempt, server);
        attempt->state = ATTEMPT_CHOOSING;
    } else {
        fail_to_connect(attempt, server,
                        room == ROOM_NEVER ? upstream_connection_failure(connection)
                                           : connect_failure_of_errno(ETIMEDOUT));
    }
    attempt->connection = NULL;
    pool_put_back(connection, false);
    return true;
}

static void leave_backlog(struct attempt *attempt)
{
    attempt_cancel_try(attempt, attempt->backlogged);
    server_release(attempt->backlogged);
    attempt->state = ATTEMPT_CHOOSING;
}

static bool step(struct attempt *attempt)
{
    switch ((enum attempt_state)attempt->state) {
    case ATTEMPT_CHOOSING: choose(attempt); return true;
    case ATTEMPT_PAUSED:
        if (attempt->expired)
            attempt->state = ATTEMPT_CHOOSING;
        return attempt->expired;
    case ATTEMPT_BACKLOGGED:
        if (attempt->expired)
            leave_backlog(attempt);
        return attempt->expired;
    case ATTEMPT_QUEUED: return await_grant(attempt);
    case ATTEMPT_TAKING_OVER: return await_takeover(attempt);
    case ATTEMPT_CONNECTING: return await_connection(attempt);
    case ATTEMPT_CONNECTED:
    case ATTEMPT_FAILED: return false;
    }
    UNREACHABLE();
}

enum attempt_state attempt_advance(struct attempt *attempt)
{
    while (step(attempt))
        continue;
    return attempt->state;
}

static void end_waiting_for_grant(struct attempt *attempt)
{
    bool was_queued = attempt->state == ATTEMPT_QUEUED;
    struct queue_grant grant = collect_grant(attempt);

    if (!grant.server)
        return;
    attempt_cancel_try(attempt, grant.server);
    if (grant.connection)
        pool_put_back(grant.connection, true);
    else if (was_queued)
        pool_give_up_place(server_pool(grant.server));
    server_release(grant.server);
}

static void end_connecting(struct attempt *attempt)
{
    const struct upstream_config *config = attempt->upstream->config;
    struct upstream_connection *connection = attempt->connection;
    uint64_t spent_ms = clock_now_ms() - LESSER(connection->since_ms, clock_now_ms());

    attempt_note_unfinished_connect(attempt);
    if (late_connect_start(connection,
                           config->connect_timeout_ms - LESSER(spent_ms, config->connect_timeout_ms),
                           attempt->try_kind, fail_limits_of(config)))
        attempt->connection = NULL;
}

static void end_backlogged(struct attempt *attempt)
{
    attempt_note_vain_wait(attempt, attempt->backlogged, attempt->waiting_since_ms * 1000);
    leave_backlog(attempt);
}

void attempt_end(struct attempt *attempt)
{
    timer_stop(&attempt->timer);
    list_remove(&attempt->waiter.entry);
    if (attempt->state == ATTEMPT_QUEUED || attempt->state == ATTEMPT_TAKING_OVER)
        end_waiting_for_grant(attempt);
    else if (attempt->state == ATTEMPT_CONNECTING)
        end_connecting(attempt);
    else if (attempt->state == ATTEMPT_BACKLOGGED)
        end_backlogged(attempt);
    if (attempt->connection)
        attempt_cancel_try(attempt, attempt->connection->pool->server);
    share_note_response(&attempt->share, attempt->upstream);
    share_give_back(&attempt->share);
}
