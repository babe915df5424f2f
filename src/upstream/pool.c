#include "upstream/pool.h"

#include "base/file.h"
#include "base/memory.h"
#include "net/socket.h"
#include "upstream/server.h"

static _Thread_local struct list pools_in_use;

void pools_init(void)
{
    list_init(&pools_in_use);
}

static struct link *link_at(struct list *entry)
{
    return CONTAINER_OF(entry, struct link, entry);
}

static void leave_stack(struct link *link)
{
    link->pool->idle_count -= list_is_linked(&link->entry);
    list_remove(&link->entry);
    task_cancel(&link->watch);
}

void link_close(struct link *link)
{
    struct pool *pool = link->pool;

    leave_stack(link);
    connection_close(&link->connection);
    memory_give(link, sizeof *link);
    if (--pool->link_count == 0) {
        timer_stop(&pool->timer);
        list_remove(&pool->entry);
        server_release(pool->server);
    }
}

/* A server has nothing to say on an idle connection, so whatever comes ends it. */
static bool has_spoken(struct link *link)
{
    return connection_fill(&link->connection) || link->connection.ended;
}

static void watch_idle(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, watch);

    if (has_spoken(link))
        link_close(link);
}

static bool is_too_old(const struct link *link)
{
    return clock_now_ms() - link->idle_since_ms >= link->pool->idle_timeout_ms;
}

static void close_oldest_while(struct pool *pool, bool (*unwanted)(const struct link *))
{
    /* Closing the last link may free the pool. */
    for (size_t left = pool->idle_count; left > 0; left--) {
        struct link *oldest = link_at(pool->idle.previous);
        if (!unwanted(oldest)) {
            if (pool->idle_timeout_ms != UNLIMITED)
                timer_start(&pool->timer, oldest->idle_since_ms + pool->idle_timeout_ms - clock_now_ms());
            return;
        }
        link_close(oldest);
    }
}

static void on_timeout(struct timer *timer)
{
    close_oldest_while(CONTAINER_OF(timer, struct pool, timer), is_too_old);
}

void pool_init(struct pool *pool, struct server *server)
{
    *pool = (struct pool){.server = server, .timer.expire = on_timeout};
    list_init(&pool->idle);
}

struct link *pool_take_idle(struct pool *pool)
{
    while (pool->idle_count) {
        struct link *link = link_at(pool->idle.next);
        if (!has_spoken(link) && !is_too_old(link)) {
            leave_stack(link);
            return link;
        }
        link_close(link);
    }
    return NULL;
}

struct link *pool_dial(struct pool *pool, struct task *owner)
{
    int fd = socket_connect(&pool->server->address);
    struct link *link = fd < 0 ? NULL : memory_take(sizeof *link);

    if (!link) {
        file_close(fd);
        return NULL;
    }
    *link = (struct link){.watch.run = watch_idle, .pool = pool};
    connection_init(&link->connection, fd, owner, true);
    if (pool->link_count++ == 0) {
        server_hold(pool->server);
        list_append(&pools_in_use, &pool->entry);
    }
    return link;
}

void link_keep(struct link *link)
{
    struct pool *pool = link->pool;

    if (pool->idle_count >= pool->max_idle ||
        atomic_load_explicit(&pool->server->retired, memory_order_relaxed)) {
        link_close(link);
        return;
    }
    link->reused = true;
    link->idle_since_ms = clock_now_ms();
    link->connection.owner = &link->watch;
    list_prepend(&pool->idle, &link->entry);
    pool->idle_count++;
    if (link->connection.readable)
        task_wake(&link->watch);
    if (!timer_is_running(&pool->timer))
        timer_start(&pool->timer, pool->idle_timeout_ms);
}

static bool always(const struct link *link)
{
    (void)link;
    return true;
}

void pools_sweep(bool all)
{
    LIST_EACH(entry, &pools_in_use) {
        struct pool *pool = CONTAINER_OF(entry, struct pool, entry);
        if (all || atomic_load(&pool->server->retired))
            close_oldest_while(pool, always);
    }
}
