#include "upstream/queue.h"

#include <stdlib.h>

#include "base/memory.h"
#include "loop/thread_index.h"
#include "upstream/balancer.h"

/* All but `owner` is guarded by the queue's lock. */
struct queue_waiter {
    struct list entry; /* linked until it is granted */
    struct queue *queue;
    struct queue_need need;
    struct queue_grant grant;
    struct message granted;
    struct loop *home;
    struct task *owner;
};

/* How to reach each worker. */
static struct {
    struct loop *_Atomic loop;
    struct message ask;
} workers[MOST_WORKERS];

struct queue *queue_create(void)
{
    struct queue *queue = malloc(sizeof *queue);

    if (!queue)
        return NULL;
    *queue = (struct queue){.holders = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&queue->waiters);
    return queue;
}

struct queue *queue_hold(struct queue *queue)
{
    queue->holders++;
    return queue;
}

void queue_release(struct queue *queue)
{
    if (--queue->holders == 0)
        free(queue);
}

static void on_asked(struct message *message)
{
    (void)message;
    pools_sweep(false);
    pools_offer_idle();
}

void queues_init_thread(void)
{
    workers[thread_index()].ask.deliver = on_asked;
    workers[thread_index()].loop = loop_current();
}

void pools_review_everywhere(void)
{
    for (size_t i = 0; i < worker_count; i++)
        if (workers[i].loop)
            loop_post(workers[i].loop, &workers[i].ask);
}

static void on_granted(struct message *message)
{
    task_wake(CONTAINER_OF(message, struct queue_waiter, granted)->owner);
}

struct queue_waiter *queue_join(struct queue *queue, uint64_t most, struct queue_need need,
                                struct task *owner)
{
    struct queue_waiter *waiter = memory_take(sizeof *waiter);

    if (!waiter)
        return NULL;
    *waiter = (struct queue_waiter){
        .queue = queue, .need = need, .granted.deliver = on_granted, .home = loop_current(), .owner = owner};
    pthread_mutex_lock(&queue->lock);
    size_t ahead = queue->length;
    if (ahead < most) {
        list_append(&queue->waiters, &waiter->entry);
        queue->length++;
    }
    pthread_mutex_unlock(&queue->lock);
    if (ahead >= most) {
        memory_give(waiter, sizeof *waiter);
        return NULL;
    }
    /* While others wait, no connection that they could use is left idle. */
    if (ahead == 0 || need.server_id)
        pools_review_everywhere();
    return waiter;
}

void queue_renew(struct queue_waiter *waiter, struct queue_need need)
{
    pthread_mutex_lock(&waiter->queue->lock);
    waiter->need = need;
    pthread_mutex_unlock(&waiter->queue->lock);
    pools_review_everywhere();
}

bool queue_is_granted(struct queue_waiter *waiter)
{
    pthread_mutex_lock(&waiter->queue->lock);
    bool granted = waiter->grant.server;
    pthread_mutex_unlock(&waiter->queue->lock);
    return granted;
}

struct queue_grant queue_leave(struct queue_waiter *waiter)
{
    struct queue *queue = waiter->queue;

    pthread_mutex_lock(&queue->lock);
    queue->length -= list_is_linked(&waiter->entry);
    list_remove(&waiter->entry);
    struct queue_grant grant = waiter->grant;
    pthread_mutex_unlock(&queue->lock);

    loop_recall(&waiter->granted);
    memory_give(waiter, sizeof *waiter);
    if (grant.connection)
        pool_join_thread(grant.connection, &grant.server->pools[thread_index()]);
    return grant;
}

static bool suits(const struct server *server, struct queue_need need)
{
    if (server->retired || (!need.down_servers && !health_is_up(&server->health)))
        return false;
    if (need.except && tried_has(need.except, server))
        return false;
    return need.server_id ? need.server_id == server->id
                          : !server->draining && (need.backups || !server->backup);
}

/* With the lock held. */
static struct queue_waiter *oldest_suited(const struct server *server)
{
    LIST_EACH(entry, &server->queue->waiters) {
        struct queue_waiter *waiter = CONTAINER_OF(entry, struct queue_waiter, entry);
        if (suits(server, waiter->need))
            return waiter;
    }
    return NULL;
}

bool queue_wants(struct server *server)
{
    if (!server->queue->length)
        return false;
    pthread_mutex_lock(&server->queue->lock);
    bool wanted = oldest_suited(server);
    pthread_mutex_unlock(&server->queue->lock);
    return wanted;
}

static bool give(struct server *server, struct upstream_connection *connection)
{
    struct queue *queue = server->queue;

    if (!queue->length)
        return false;
    pthread_mutex_lock(&queue->lock);
    struct queue_waiter *waiter = oldest_suited(server);
    if (waiter) {
        list_remove(&waiter->entry);
        queue->length--;
        waiter->grant = (struct queue_grant){server_hold(server), connection};
        if (connection)
            pool_leave_thread(connection);
        loop_post(waiter->home, &waiter->granted);
    }
    pthread_mutex_unlock(&queue->lock);
    return waiter;
}

bool queue_give_connection(struct upstream_connection *connection)
{
    return give(connection->pool->server, connection);
}

void queue_give_place(struct server *server, uint64_t limit)
{
    if (server->connections > limit || !give(server, NULL))
        server->connections--;
}
