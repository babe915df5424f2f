#include "upstream/queue.h"

#include <stdlib.h>

#include "base/memory.h"
#include "loop/thread_index.h"
#include "upstream/balancer.h"

/* All but `owner` is guarded by the queue's lock. */
struct ticket {
    struct list entry; /* linked until it is granted */
    struct queue *queue;
    struct need need;
    struct grant grant;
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
    list_init(&queue->tickets);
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

void workers_review_pools(void)
{
    for (size_t i = 0; i < worker_count; i++)
        if (workers[i].loop)
            loop_post(workers[i].loop, &workers[i].ask);
}

static void on_granted(struct message *message)
{
    task_wake(CONTAINER_OF(message, struct ticket, granted)->owner);
}

struct ticket *queue_join(struct queue *queue, uint64_t most, struct need need, struct task *owner)
{
    struct ticket *ticket = memory_take(sizeof *ticket);

    if (!ticket)
        return NULL;
    *ticket = (struct ticket){
        .queue = queue, .need = need, .granted.deliver = on_granted, .home = loop_current(), .owner = owner};
    pthread_mutex_lock(&queue->lock);
    size_t ahead = queue->length;
    if (ahead < most) {
        list_append(&queue->tickets, &ticket->entry);
        queue->length++;
    }
    pthread_mutex_unlock(&queue->lock);
    if (ahead >= most) {
        memory_give(ticket, sizeof *ticket);
        return NULL;
    }
    /* While others wait, no link that they could use is left idle. */
    if (ahead == 0 || need.server_id)
        workers_review_pools();
    return ticket;
}

void ticket_renew(struct ticket *ticket, struct need need)
{
    pthread_mutex_lock(&ticket->queue->lock);
    ticket->need = need;
    pthread_mutex_unlock(&ticket->queue->lock);
    workers_review_pools();
}

bool ticket_is_granted(struct ticket *ticket)
{
    pthread_mutex_lock(&ticket->queue->lock);
    bool granted = ticket->grant.server;
    pthread_mutex_unlock(&ticket->queue->lock);
    return granted;
}

struct grant queue_leave(struct ticket *ticket)
{
    struct queue *queue = ticket->queue;

    pthread_mutex_lock(&queue->lock);
    queue->length -= list_is_linked(&ticket->entry);
    list_remove(&ticket->entry);
    struct grant grant = ticket->grant;
    pthread_mutex_unlock(&queue->lock);

    loop_recall(&ticket->granted);
    memory_give(ticket, sizeof *ticket);
    if (grant.link)
        link_join_thread(grant.link, &grant.server->pools[thread_index()]);
    return grant;
}

static bool suits(const struct server *server, struct need need)
{
    if (server->retired || (!need.down_servers && !health_is_up(&server->health)))
        return false;
    if (need.except && tried_has(need.except, server))
        return false;
    return need.server_id ? need.server_id == server->id
                          : !server->draining && (need.backups || !server->backup);
}

/* With the lock held. */
static struct ticket *oldest_suited(const struct server *server)
{
    LIST_EACH(entry, &server->queue->tickets) {
        struct ticket *ticket = CONTAINER_OF(entry, struct ticket, entry);
        if (suits(server, ticket->need))
            return ticket;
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

static bool give(struct server *server, struct link *link)
{
    struct queue *queue = server->queue;

    if (!queue->length)
        return false;
    pthread_mutex_lock(&queue->lock);
    struct ticket *ticket = oldest_suited(server);
    if (ticket) {
        list_remove(&ticket->entry);
        queue->length--;
        ticket->grant = (struct grant){server_hold(server), link};
        if (link)
            link_leave_thread(link);
        loop_post(ticket->home, &ticket->granted);
    }
    pthread_mutex_unlock(&queue->lock);
    return ticket;
}

bool queue_give_link(struct link *link)
{
    return give(link->pool->server, link);
}

void queue_give_place(struct server *server, uint64_t limit)
{
    if (server->connections > limit || !give(server, NULL))
        server->connections--;
}
