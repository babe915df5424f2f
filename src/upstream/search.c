#include "upstream/search.h"

#include <errno.h>

#include "base/log.h"
#include "loop/thread_index.h"

enum {
    REDIAL_MS = 50,
    SHORT_PAUSE_MS = 5,
    /* A queued request looks round this often, since its server may have failed or another returned. */
    QUEUE_REVIEW_MS = 100,
};

static void on_timeout(struct timer *timer)
{
    struct search *search = CONTAINER_OF(timer, struct search, timer);

    search->expired = true;
    task_wake(search->waiter.task);
}

static const char *keep_name(const struct request *request, const char *name)
{
    return request->trace.wanted ? head_copy(request->head, (struct slice){name, strlen(name) + 1}).data
                                 : NULL;
}

static void trace_try(struct search *search, const struct server *server, bool reused)
{
    struct trace *trace = &search->request->trace;

    trace->server = keep_name(search->request, server->label);
    trace->tries += trace->tries < UINT8_MAX;
    trace->reused = reused;
}

void search_init(struct search *search, const struct upstream *upstream, struct request *request,
                 struct task *owner)
{
    *search = (struct search){
        .upstream = upstream, .request = request, .waiter.task = owner, .timer.expire = on_timeout};
    request->trace.upstream = keep_name(request, upstream_name(upstream));
    request->trace.started_us = clock_now_us();
    retry_note_request(cluster_lane(upstream->cluster));
}

static void wait_in(struct search *search, enum search_state state, uint64_t delay_ms)
{
    search->state = (uint8_t)state;
    search->expired = false;
    timer_start(&search->timer, delay_ms);
}

/* What is left of a limit that runs from the first call since a server was last found. */
static uint64_t time_left_ms(struct search *search, uint64_t limit_ms)
{
    if (!search->waiting_since_ms)
        search->waiting_since_ms = clock_now_ms();
    return limit_ms - LESSER(clock_now_ms() - search->waiting_since_ms, limit_ms);
}

static void give_up(struct search *search, enum http_error error, const char *advice)
{
    if (advice)
        log_folded(LEVEL_ERROR, "upstream %s: %s: %s", upstream_name(search->upstream),
                   http_error_info(error)->type, advice);
    search->error = (uint8_t)error;
    search->state = SEARCH_FAILED;
}

static void found(struct search *search)
{
    struct server_stats *stats = &search->link->pool->stats;

    server_stats_count(stats, SERVER_REQUESTS);
    if (search->link->reused)
        server_stats_count(stats, SERVER_REUSES);
    timer_stop(&search->timer);
    search->waiting_since_ms = 0;
    search->state = SEARCH_FOUND;
    trace_try(search, search->link->pool->server, search->link->reused);
}

void search_note_success(struct search *search)
{
    health_note_success(search->link->pool->server, search->visit);
    search->visit = VISIT_ORDINARY;
}

/* One request counts against one server once, however often it tries. */
static void blame(struct search *search, struct server *server, const char *cause)
{
    if (!tried_has(&search->tried, server) || search->visit == VISIT_TRIAL)
        health_note_failure(server, search->visit, search->upstream->config, cause);
    tried_add(&search->tried, server);
    server->pools[thread_index()].suspect = true;
    search->visit = VISIT_ORDINARY;
}

void search_note_failure(struct search *search, const char *cause)
{
    blame(search, search->link->pool->server, cause);
}

static void withdraw_visit(struct search *search, struct server *server)
{
    health_note_nothing(server, search->visit);
    search->visit = VISIT_ORDINARY;
}

static bool retry(struct search *search, struct server *server, struct setback setback)
{
    enum retry verdict = retry_decide(search->upstream, &search->retries, setback);

    if (verdict == RETRY_NEVER)
        return false;
    server_stats_count(&server->pools[thread_index()].stats, SERVER_RETRIES);
    withdraw_visit(search, server);
    search->error = (uint8_t)setback.error;
    if (verdict != RETRY_ON_NEW_CONNECTION)
        tried_add(&search->tried, server);
    search->was_connected = setback.sent;
    search->wants_new_connection |= setback.stale;
    search->waiting_since_ms = 0;
    search->state = SEARCH_CHOOSING;
    if (verdict == RETRY_AFTER_PAUSE)
        wait_in(search, SEARCH_PAUSED, REDIAL_MS);
    return true;
}

bool search_again(struct search *search, struct setback setback)
{
    return retry(search, search->link->pool->server, setback);
}

static const char *cure_for(enum http_error error)
{
    if (error == HTTP_ERROR_TLS_CERTIFICATE)
        return "; see tls_ca and tls_server_name";
    return error == HTTP_ERROR_TLS_PROTOCOL ? "; check https://, protocol and tls_cert" : "";
}

static void fail_to_connect(struct search *search, struct server *server, struct link_fault fault)
{
    struct cluster *cluster = search->upstream->cluster;
    const struct member *member = roster_find(cluster->lanes[thread_index()].roster, server->label);
    bool paired = member && member->paired;
    /* Without IPv6, connecting to ::1 fails as if the ports had run out. */
    enum http_error error = paired && fault.cause == EADDRNOTAVAIL ? HTTP_ERROR_UNROUTABLE : fault.error;
    const char *text = fault.text;

    trace_try(search, server, false);
    server_count_error(server, server_count_of_error(error));
    if (error == HTTP_ERROR_OVERLOADED)
        withdraw_visit(search, server);
    else
        blame(search, server, text);
    if (member && member->named)
        cluster_doubt_names(cluster);

    bool again =
        retry(search, server, (struct setback){.error = error, .repeatable = true, .has_sibling = paired});
    if (!again)
        give_up(search, error, NULL);
    log_folded(!again   ? LEVEL_ERROR
               : paired ? LEVEL_DEBUG
                        : LEVEL_WARN,
               "upstream %s, server %s: %s: %s%s", server->upstream_name, server->label,
               http_error_info(error)->type, text, again ? "; trying again" : cure_for(error));
}

/* In a place that has been reserved. */
static void dial(struct search *search, struct pool *pool)
{
    uint64_t limit_ms = search->upstream->config->connect_timeout_ms;

    server_stats_count(&pool->stats, SERVER_DIALS);
    if ((search->link = pool_dial(pool, search->request))) {
        wait_in(search, SEARCH_CONNECTING, limit_ms);
        return;
    }
    int cause = errno;
    /* A unix socket whose backlog is full says so at once, where TCP would wait. */
    if (cause == EAGAIN && time_left_ms(search, limit_ms)) {
        withdraw_visit(search, pool->server);
        wait_in(search, SEARCH_PAUSED, SHORT_PAUSE_MS);
        return;
    }
    fail_to_connect(search, pool->server, link_fault_of_errno(cause));
}

static struct pool *open_pool(const struct search *search, struct server *server)
{
    const struct upstream *upstream = search->upstream;
    struct pool *pool = &server->pools[thread_index()];

    pool->limits = (struct pool_limits){upstream->max_idle_per_worker, upstream->config->max_connections,
                                        upstream->config->idle_timeout_ms};
    return pool;
}

static struct link *take_idle(const struct search *search, struct pool *pool)
{
    return pool->server->way.proxy_protocol ? pool_take_own(pool, search->request) : pool_take_idle(pool);
}

/* Stays CHOOSING if another worker was quicker. */
static void visit(struct search *search, struct choice choice)
{
    struct server *server = choice.member->server;
    struct pool *pool = open_pool(search, server);

    if (choice.visit == VISIT_TRIAL && !health_claim_trial(server))
        return;
    search->visit = (uint8_t)choice.visit;
    if (server->way.http2 && (search->link = pool_share(pool))) {
        if (search->link->state == LINK_READY)
            found(search);
        else
            wait_in(search, SEARCH_CONNECTING, search->upstream->config->connect_timeout_ms);
    } else if (!search->wants_new_connection && (search->link = take_idle(search, pool))) {
        found(search);
    } else if (server_reserve_connection(server, pool->limits.max_connections)) {
        dial(search, pool);
    } else {
        struct link *in_the_way = pool_take_idle(pool);
        withdraw_visit(search, server);
        if (in_the_way)
            link_leave(in_the_way, false);
    }
}

/* A server that took the last try's connection is a better hope than one that is down. */
static struct choice consult_balancer(const struct search *search)
{
    bool in_grace = search->retries.refused_since_ms;
    bool desperate = in_grace || search->upstream->config->all_down == ALL_DOWN_TRY;
    struct choice choice = {0};

    if (!desperate || search->was_connected)
        choice = balancer_choose(search->upstream, search->request, &search->tried, false);
    if (desperate && !choice.member && !choice.full)
        choice = balancer_choose(search->upstream, search->request, &search->tried, true);
    return choice;
}

static void wait_in_queue(struct search *search)
{
    uint64_t left_ms = time_left_ms(search, search->upstream->config->queue_timeout_ms);

    wait_in(search, SEARCH_QUEUED, LESSER(left_ms, QUEUE_REVIEW_MS));
}

static void join_queue(struct search *search, struct need need)
{
    search->ticket = queue_join(search->upstream->cluster->queue, search->upstream->config->queue_size, need,
                                search->waiter.task);
    if (search->ticket)
        wait_in_queue(search);
    else
        give_up(search, HTTP_ERROR_QUEUE_FULL,
                "the queue is full; add servers, or raise max_connections or queue_size");
}

static void find_no_server(struct search *search)
{
    const struct roster *roster = search->upstream->cluster->lanes[thread_index()].roster;

    if ((!roster || !roster->settled) && time_left_ms(search, search->upstream->config->connect_timeout_ms))
        wait_in(search, SEARCH_PAUSED, SHORT_PAUSE_MS);
    else if (!roster || !roster->member_count)
        give_up(search, HTTP_ERROR_DNS, "no server's name has an address; check the names, and resolver");
    else if (search->error)
        give_up(search, search->error, NULL);
    else
        give_up(search, HTTP_ERROR_NO_SERVER, "every server is down or draining; see all_down");
}

static void choose(struct search *search)
{
    struct client *client = search->request->client;

    if (client && client->attachment &&
        (search->link = link_take_from(search->request, search->upstream->cluster->queue))) {
        found(search);
        return;
    }
    struct choice choice = consult_balancer(search);
    if (choice.member)
        visit(search, choice);
    else if (choice.full)
        join_queue(search, choice.need);
    else
        find_no_server(search);
}

static struct grant leave_queue(struct search *search)
{
    struct grant grant = queue_leave(search->ticket);

    search->ticket = NULL;
    if (grant.server)
        open_pool(search, grant.server);
    return grant;
}

static void use_grant(struct search *search, struct grant grant)
{
    struct pool *pool = &grant.server->pools[thread_index()];

    search->visit = health_is_up(&grant.server->health) ? VISIT_ORDINARY : VISIT_DESPERATE;
    if (grant.link && !search->wants_new_connection && !link_is_over(grant.link)) {
        search->link = grant.link;
        found(search);
    } else {
        /* The link's place stays ours. */
        if (grant.link && server_reserve_connection(grant.server, UNLIMITED))
            link_leave(grant.link, false);
        dial(search, pool);
    }
    server_release(grant.server);
}

static bool await_grant(struct search *search)
{
    bool in_time = time_left_ms(search, search->upstream->config->queue_timeout_ms);
    struct choice choice = {0};

    if (!ticket_is_granted(search->ticket)) {
        if (!search->expired)
            return false;
        if (in_time && (choice = consult_balancer(search)).full) {
            ticket_renew(search->ticket, choice.need);
            wait_in_queue(search);
            return false;
        }
    }
    struct grant grant = leave_queue(search);
    search->state = SEARCH_CHOOSING;
    if (grant.server)
        use_grant(search, grant);
    else if (choice.member)
        visit(search, choice);
    else if (!in_time)
        give_up(search, HTTP_ERROR_QUEUE_TIMEOUT,
                "a request queued in vain; add servers, or raise max_connections or queue_timeout");
    return true;
}

static bool await_connection(struct search *search)
{
    struct link *link = search->link;
    enum link_state state = link_await(link, &search->waiter);

    if (state == LINK_READY) {
        found(search);
        return true;
    }
    if (state != LINK_FAILED && !search->expired)
        return false;
    list_remove(&search->waiter.entry);
    fail_to_connect(search, link->pool->server,
                    state == LINK_FAILED ? link_fault(link) : link_fault_of_errno(ETIMEDOUT));
    search->link = NULL;
    link_leave(link, false);
    return true;
}

static bool step(struct search *search)
{
    switch ((enum search_state)search->state) {
    case SEARCH_CHOOSING: choose(search); return true;
    case SEARCH_PAUSED:
        if (search->expired)
            search->state = SEARCH_CHOOSING;
        return search->expired;
    case SEARCH_QUEUED: return await_grant(search);
    case SEARCH_CONNECTING: return await_connection(search);
    case SEARCH_FOUND:
    case SEARCH_FAILED: return false;
    }
    UNREACHABLE();
}

enum search_state search_advance(struct search *search)
{
    while (step(search))
        continue;
    return search->state;
}

void search_end(struct search *search)
{
    struct grant grant = search->ticket ? leave_queue(search) : (struct grant){0};

    timer_stop(&search->timer);
    list_remove(&search->waiter.entry);
    if (search->link)
        withdraw_visit(search, search->link->pool->server);
    if (grant.link)
        link_leave(grant.link, true);
    else if (grant.server)
        queue_give_place(grant.server, search->upstream->config->max_connections);
    if (grant.server)
        server_release(grant.server);
}
