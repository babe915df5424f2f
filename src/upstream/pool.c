#include "upstream/pool.h"

#include <errno.h>

#include "base/context.h"
#include "base/log.h"
#include "loop/thread_index.h"
#include "upstream/queue.h"
#include "upstream/server.h"

/* While requests queue, a busy multiplexed link older than this is left to drain, so that its place passes
 * on. */
enum { FAIR_TURN_MS = 1000 };

static void start(void), stop(void);
CONTEXT_SLOT(struct list, pools_in_use, .start = start, .stop = stop)

static void start(void)
{
    list_init(pools_in_use());
}

static void stop(void)
{
    pools_sweep(true);
}

static struct link *link_at(struct list *entry)
{
    return CONTAINER_OF(entry, struct link, entry);
}

static void join_pool(struct link *link, struct pool *pool)
{
    link->pool = pool;
    counter_add(&pool->link_count, 1);
    if (counter_read(&pool->link_count) == 1) {
        server_hold(pool->server);
        list_append(pools_in_use(), &pool->entry);
    }
}

/* May free the pool. */
static void leave_pool(struct pool *pool)
{
    counter_subtract(&pool->link_count, 1);
    if (counter_read(&pool->link_count) == 0) {
        timer_stop(&pool->timer);
        list_remove(&pool->entry);
        server_release(pool->server);
    }
}

static void end_idleness(struct link *link)
{
    counter_subtract(&link->pool->idle_count, list_is_linked(&link->entry));
    list_remove(&link->entry);
    if (link->keeper)
        client_detach(link->keeper, &link->attachment);
    link->keeper = NULL;
}

static struct link *use(struct link *link)
{
    link->pool->load++;
    if (link->users++ == 0 && link->multiplexed)
        list_append(&link->pool->shared, &link->entry);
    return link;
}

/* Returns whether that was the last user. */
static bool end_use(struct link *link)
{
    link->pool->load--;
    if (--link->users == 0)
        list_remove(&link->entry);
    return link->users == 0;
}

/* The control thread's health checks are outside max_connections, or a busy server would look sick. */
static void give_up_place(struct pool *pool)
{
    if (thread_is_worker())
        queue_give_place(pool->server, pool->limits.max_connections);
}

static void link_close(struct link *link)
{
    struct pool *pool = link->pool;

    end_idleness(link);
    link_destroy(link);
    give_up_place(pool);
    leave_pool(pool);
}

static uint64_t idle_age_ms(const struct link *link)
{
    /* It may have come from a thread whose turn began later. */
    return GREATER(clock_now_ms(), link->since_ms) - link->since_ms;
}

void link_note_stale(struct link *link)
{
    struct server *server = link->pool->server;

    if (lifetime_observe_close(&server->lifetime, link->idled_ms))
        log_write(LEVEL_DEBUG,
                  "upstream %s, server %s closes idle connections; they now leave the pool after %g s",
                  server->upstream_name, server->label, (double)server->lifetime.limit_ms / 1000);
}

/* A server has nothing to say on an idle connection, so whatever comes ends it. */
static bool has_spoken(struct link *link)
{
    link->idled_ms = idle_age_ms(link);
    if (!link_is_over(link))
        return false;
    link_note_stale(link);
    return true;
}

void pool_check_idle(struct link *link)
{
    if (has_spoken(link))
        link_close(link);
}

static uint64_t time_left_ms(const struct link *link)
{
    uint64_t learnt_ms = lifetime_learnt_ms(&link->pool->server->lifetime);
    uint64_t limit_ms = LESSER(link->pool->limits.idle_timeout_ms, LESSER(link->announced_ms, learnt_ms));

    return limit_ms == UNLIMITED ? UNLIMITED : limit_ms - LESSER(idle_age_ms(link), limit_ms);
}

static void close_idle(struct pool *pool, bool all)
{
    /* Closing the last link may free the pool. */
    for (size_t count = counter_read(&pool->idle_count); count > 0; count--) {
        struct link *oldest = link_at(pool->idle.previous);
        uint64_t left_ms = all ? 0 : time_left_ms(oldest);
        if (left_ms) {
            timer_start(&pool->timer, left_ms);
            return;
        }
        link_close(oldest);
    }
}

static void on_timeout(struct timer *timer)
{
    close_idle(CONTAINER_OF(timer, struct pool, timer), false);
}

void pool_init(struct pool *pool, struct server *server)
{
    *pool = (struct pool){.server = server, .timer.expire = on_timeout};
    list_init(&pool->idle);
    list_init(&pool->shared);
}

static bool take(struct link *link)
{
    if (has_spoken(link) || !time_left_ms(link)) {
        link_close(link);
        return false;
    }
    end_idleness(link);
    link->since_ms = clock_now_ms();
    use(link);
    return true;
}

struct link *pool_take_idle(struct pool *pool)
{
    for (size_t count = counter_read(&pool->idle_count); count > 0; count--) {
        struct link *link = link_at(pool->idle.next);
        if (take(link))
            return link;
    }
    return NULL;
}

static struct link *find_shared(struct pool *pool)
{
    LIST_EACH(entry, &pool->shared) {
        struct link *link = link_at(entry);
        if (link_has_room(link) && (idle_age_ms(link) < FAIR_TURN_MS || !queue_wants(pool->server)))
            return link;
    }
    return NULL;
}

struct link *pool_share(struct pool *pool)
{
    struct link *link = find_shared(pool);

    if (!link)
        return NULL;
    link->reused |= link->state == LINK_READY;
    link->idled_ms = 0;
    return use(link);
}

bool pool_has_room(struct pool *pool)
{
    return counter_read(&pool->idle_count) || find_shared(pool);
}

static void close_attached(struct client_attachment *attachment)
{
    link_close(CONTAINER_OF(attachment, struct link, attachment));
}

struct link *pool_dial(struct pool *pool, const struct request *request)
{
    struct link *link = link_create(pool, request);

    if (!link) {
        int error = errno;
        give_up_place(pool);
        errno = error;
        return NULL;
    }
    link->attachment.cut = close_attached;
    join_pool(link, pool);
    return use(link);
}

static bool is_wanted(const struct link *link)
{
    const struct pool *pool = link->pool;
    const struct server *server = pool->server;

    if (server->retired || !pool->limits.max_idle || !link->announced_ms)
        return false;
    if (pool->limits.max_connections == UNLIMITED)
        return true;
    /* An ejected server needs a free place, since its trial may come from any worker. */
    return server->connections <= pool->limits.max_connections && !server->health.ejected_until_ms;
}

static void begin_idleness(struct link *link)
{
    if (link->multiplexed)
        return;
    link->connection.owner = &link->watch;
    if (link->connection.readable)
        task_wake(&link->watch);
}

static void shelve(struct link *link)
{
    struct pool *pool = link->pool;

    begin_idleness(link);
    list_prepend(&pool->idle, &link->entry);
    counter_add(&pool->idle_count, 1);

    uint64_t left_ms = time_left_ms(link);
    if (!timer_is_running(&pool->timer) || left_ms < pool->timer.due_ms - clock_now_ms())
        timer_start(&pool->timer, left_ms);
}

static void keep(struct link *link)
{
    struct pool *pool = link->pool;
    bool wanted = link->state == LINK_READY && !link->personal && !link_is_announced(link) && is_wanted(link);

    link->reused = true;
    link->since_ms = clock_now_ms();
    link->idled_ms = 0;
    /* A session cannot change threads, so only its place is passed on. */
    if (link->multiplexed)
        wanted = wanted && !link_is_over(link) && !queue_wants(pool->server);
    else if (wanted && queue_give_link(link))
        return;
    if (!wanted || counter_read(&pool->idle_count) >= pool->limits.max_idle) {
        link_close(link);
        return;
    }
    shelve(link);
}

void link_leave(struct link *link, bool fit)
{
    if (end_use(link))
        (fit ? keep : link_close)(link);
}

/* A link that is merely announced is easy to replace, so it lies in the pool too, and is under its limits. */
void link_keep_for(struct link *link, struct client *client)
{
    struct pool *pool = link->pool;

    end_use(link);
    link->reused = true;
    link->since_ms = clock_now_ms();
    link->idled_ms = 0;
    if (link->personal) {
        begin_idleness(link);
    } else if (is_wanted(link) && !queue_wants(pool->server) &&
               counter_read(&pool->idle_count) < pool->limits.max_idle) {
        shelve(link);
    } else {
        link_close(link);
        return;
    }
    link->keeper = client;
    client_attach(client, &link->attachment);
}

static struct link *link_on(struct client_attachment *attachment)
{
    return CONTAINER_OF(attachment, struct link, attachment);
}

/* A trusted proxy carries the requests of many clients on one connection. */
static bool may_carry(const struct link *link, const struct request *request)
{
    return !link_is_announced(link) || ip_equal(&link->announced, &request->ip);
}

struct link *link_take_from(const struct request *request, const struct queue *queue)
{
    for (struct client_attachment *attachment = request->client->attachment; attachment;
         attachment = attachment->next) {
        struct link *link = link_on(attachment);
        const struct server *server = link->pool->server;
        if (link->personal && server->queue == queue && !server->retired && may_carry(link, request))
            return take(link) ? link : NULL;
    }
    return NULL;
}

struct link *pool_take_own(struct pool *pool, const struct request *request)
{
    for (struct client_attachment *attachment = request->client ? request->client->attachment : NULL;
         attachment; attachment = attachment->next) {
        struct link *link = link_on(attachment);
        if (link->pool == pool && may_carry(link, request))
            return take(link) ? link : NULL;
    }
    return NULL;
}

void link_leave_thread(struct link *link)
{
    task_cancel(&link->watch);
    connection_leave_loop(&link->connection);
    leave_pool(link->pool);
}

void link_join_thread(struct link *link, struct pool *pool)
{
    connection_join_loop(&link->connection, &link->watch);
    tls_set_resumption(&link->connection, &pool->resumption);
    join_pool(link, pool);
    use(link);
}

void pools_sweep(bool all)
{
    LIST_EACH(entry, pools_in_use()) {
        struct pool *pool = CONTAINER_OF(entry, struct pool, entry);
        if (all || pool->server->retired)
            close_idle(pool, true);
    }
}

void pools_offer_idle(void)
{
    LIST_EACH(entry, pools_in_use()) {
        struct pool *pool = CONTAINER_OF(entry, struct pool, entry);
        struct server *server = server_hold(pool->server);
        for (struct link *link; queue_wants(server) && (link = pool_take_idle(pool));)
            if (end_use(link) && (link->multiplexed || link_is_announced(link) || !queue_give_link(link)))
                link_close(link);
        server_release(server);
    }
}
