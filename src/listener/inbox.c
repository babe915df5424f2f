#include "listener/inbox.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "client/client.h"
#include "listener/client_count.h"
#include "loop/thread_index.h"

enum { RING_SIZE = 256 };

struct arrival {
    struct listener_slot *slot;
    struct ip ip;
    int fd;
};

struct inbox {
    _Alignas(CACHE_LINE) struct loop *loop;
    size_t worker;
    struct message filled, room_needed;
    atomic_size_t evictions;
    size_t unnotified; /* the acceptor thread's own */

    /* The acceptor thread advances the first, and the worker the second. */
    atomic_size_t added, taken;
    struct arrival ring[RING_SIZE];
};

static struct inbox *inboxes;

struct inbox *inbox_of_worker(size_t worker)
{
    return &inboxes[worker];
}

struct loop *inbox_loop(const struct inbox *inbox)
{
    return inbox->loop;
}

static bool has_room(const struct inbox *inbox)
{
    return inbox->added - inbox->taken < RING_SIZE;
}

static struct inbox *least_loaded(void)
{
    static size_t first; /* moves on, so that equals take turns */
    struct inbox *best = NULL;
    size_t lowest = SIZE_MAX;

    first++;
    for (size_t i = 0; i < worker_count; i++) {
        struct inbox *inbox = &inboxes[(first + i) % worker_count];
        size_t load = client_count_of_worker(inbox->worker);
        if (load < lowest && has_room(inbox)) {
            best = inbox;
            lowest = load;
        }
    }
    return best;
}

struct inbox *inbox_choose(size_t share)
{
    static struct inbox *last;

    if (!last || last->unnotified % share == 0 || !has_room(last))
        last = least_loaded();
    return last;
}

void inbox_add(struct inbox *inbox, struct listener_slot *slots, int fd, struct ip ip)
{
    struct listener_slot *slot = &slots[inbox->worker];

    client_count_assign(inbox->worker);
    if (inbox->loop == loop_current()) {
        listener_slot_adopt(slot, fd, ip);
        return;
    }
    size_t added = atomic_load_explicit(&inbox->added, memory_order_relaxed);
    inbox->ring[added % RING_SIZE] = (struct arrival){slot, ip, fd};
    atomic_store_explicit(&inbox->added, added + 1, memory_order_release);
    inbox->unnotified++;
}

void inboxes_notify(void)
{
    for (struct inbox *inbox = inboxes; inbox < inboxes + worker_count; inbox++) {
        if (inbox->unnotified)
            loop_post(inbox->loop, &inbox->filled);
        inbox->unnotified = 0;
    }
}

void inbox_read(struct inbox *inbox)
{
    size_t added = atomic_load_explicit(&inbox->added, memory_order_acquire);

    for (size_t i = atomic_load_explicit(&inbox->taken, memory_order_relaxed); i != added; i++) {
        const struct arrival *arrival = &inbox->ring[i % RING_SIZE];
        listener_slot_adopt(arrival->slot, arrival->fd, arrival->ip);
    }
    atomic_store_explicit(&inbox->taken, added, memory_order_release);
}

static void on_filled(struct message *message)
{
    inbox_read(CONTAINER_OF(message, struct inbox, filled));
}

static void do_nothing(void *unused)
{
    (void)unused;
}

/* Messages arrive in order, so a call that has returned is behind every notice. */
void inboxes_wait_until_read(void)
{
    for (size_t i = 0; i < worker_count; i++)
        loop_call(inboxes[i].loop, do_nothing, NULL);
}

static void on_room_needed(struct message *message)
{
    clients_evict(atomic_exchange(&CONTAINER_OF(message, struct inbox, room_needed)->evictions, 0));
}

void inboxes_ask_for_room(size_t count)
{
    static atomic_size_t next;

    for (size_t i = 0; i < LESSER(count, worker_count); i++) {
        struct inbox *inbox = &inboxes[next++ % worker_count];
        inbox->evictions = GREATER(count / worker_count, 1);
        loop_post(inbox->loop, &inbox->room_needed);
    }
}

bool inboxes_create(void)
{
    inboxes = aligned_alloc(CACHE_LINE, worker_count * sizeof *inboxes);
    return inboxes;
}

void inbox_attach(struct inbox *inbox, struct loop *loop)
{
    /* The ring's pages stay untouched until they are needed. */
    memset(inbox, 0, offsetof(struct inbox, ring));
    inbox->loop = loop;
    inbox->worker = (size_t)(inbox - inboxes);
    inbox->filled.deliver = on_filled;
    inbox->room_needed.deliver = on_room_needed;
}

void inboxes_destroy(void)
{
    free(inboxes);
}
