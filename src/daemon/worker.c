#include "daemon/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/log.h"
#include "base/thread.h"
#include "client/socket_client.h"
#include "listener/admission.h"
#include "listener/listen_socket.h"
#include "loop/thread_index.h"
#include "process/machine.h"
#include "proxy/exchange.h"
#include "upstream/pool.h"

enum { INBOX_SLOTS = 256 };

struct arrival {
    struct listen_socket *socket;
    struct ip ip;
    int fd;
};

struct worker {
    _Alignas(CACHE_LINE) struct loop *loop;
    pthread_t thread;
    size_t index;
    struct message inbox_filled, room_needed, roll_call;
    atomic_size_t load, evictions;
    bool unnotified; /* the acceptor's own */

    /* A ring from the acceptor to this worker. */
    atomic_size_t inbox_added, inbox_taken;
    struct arrival inbox[INBOX_SLOTS];
};

static struct worker *workers;
static size_t started_count;
static atomic_size_t client_count, absent_count;
static _Atomic uint64_t max_clients;

struct worker *worker_at(size_t index)
{
    return &workers[index];
}

struct loop *worker_loop(const struct worker *worker)
{
    return worker->loop;
}

bool clients_reserve(void)
{
    if (atomic_fetch_add(&client_count, 1) < max_clients)
        return true;
    clients_unreserve();
    return false;
}

void clients_unreserve(void)
{
    atomic_fetch_sub(&client_count, 1);
}

size_t clients_count(void)
{
    return client_count;
}

static void abandon_if_empty(struct worker_listener *listener)
{
    if (listener->clients || !listener->http.listener.closing)
        return;
    config_unpin(listener->http.ref);
    listen_socket_release(listener->socket);
    free(listener);
}

static void close_listener(struct worker_listener *listener)
{
    listener_close(&listener->http.listener);
    abandon_if_empty(listener);
}

static void on_client_left(struct listener *base)
{
    struct worker_listener *listener = worker_listener_of(base);

    listener->clients--;
    abandon_if_empty(listener);
    atomic_fetch_sub_explicit(&workers[thread_index()].load, 1, memory_order_relaxed);
    clients_unreserve();
}

static void admit(struct arrival arrival)
{
    struct worker_listener *listener = arrival.socket->slots[thread_index()].open;

    listener->clients++;
    if (!socket_client_adopt(&listener->http.listener, arrival.fd, arrival.ip,
                             admission_first_step(listener))) {
        close(arrival.fd);
        on_client_left(&listener->http.listener);
    }
}

static void read_inbox(struct message *message)
{
    struct worker *worker = CONTAINER_OF(message, struct worker, inbox_filled);
    size_t added = atomic_load_explicit(&worker->inbox_added, memory_order_acquire);

    for (size_t i = atomic_load_explicit(&worker->inbox_taken, memory_order_relaxed); i != added; i++)
        admit(worker->inbox[i % INBOX_SLOTS]);
    atomic_store_explicit(&worker->inbox_taken, added, memory_order_release);
}

struct worker *worker_choose(void)
{
    static size_t rotation;
    struct worker *best = NULL;
    size_t lowest = SIZE_MAX;

    rotation++;
    for (size_t i = 0; i < worker_count; i++) {
        struct worker *worker = &workers[(rotation + i) % worker_count];
        size_t load = atomic_load_explicit(&worker->load, memory_order_relaxed);
        if (load < lowest && worker->inbox_added - worker->inbox_taken < INBOX_SLOTS) {
            best = worker;
            lowest = load;
        }
    }
    return best;
}

void worker_adopt(struct worker *worker, struct listen_socket *socket, int fd, struct ip ip)
{
    struct arrival arrival = {socket, ip, fd};

    atomic_fetch_add_explicit(&worker->load, 1, memory_order_relaxed);
    if (worker->loop == loop_current()) {
        admit(arrival);
        return;
    }
    size_t added = atomic_load_explicit(&worker->inbox_added, memory_order_relaxed);
    worker->inbox[added % INBOX_SLOTS] = arrival;
    atomic_store_explicit(&worker->inbox_added, added + 1, memory_order_release);
    worker->unnotified = true;
}

void workers_notify(void)
{
    for (struct worker *worker = workers; worker < workers + worker_count; worker++) {
        if (worker->unnotified)
            loop_post(worker->loop, &worker->inbox_filled);
        worker->unnotified = false;
    }
}

static void make_room(struct message *message)
{
    clients_evict(atomic_exchange(&CONTAINER_OF(message, struct worker, room_needed)->evictions, 0));
}

void workers_make_room(size_t count)
{
    static atomic_size_t rotation;

    for (size_t i = 0; i < LESSER(count, worker_count); i++) {
        struct worker *worker = &workers[rotation++ % worker_count];
        worker->evictions = GREATER(count / worker_count, 1);
        loop_post(worker->loop, &worker->room_needed);
    }
}

static void answer_roll_call(struct message *message)
{
    (void)message;
    absent_count--;
}

bool workers_call_roll(void)
{
    if (absent_count)
        return false;
    absent_count = worker_count;
    for (size_t i = 0; i < worker_count; i++)
        loop_post(workers[i].loop, &workers[i].roll_call);
    return true;
}

void workers_call(void (*function)(void *), void *argument)
{
    for (size_t i = 0; i < started_count; i++)
        loop_call(workers[i].loop, function, argument);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

void workers_catch_up(void)
{
    workers_call(do_nothing, NULL);
}

/* Clients that were admitted under other rules stay behind the old gate, which closes. */
static struct worker_listener *listener_for(const struct listener_address *entry)
{
    struct listener_slot *slot = &entry->socket->slots[thread_index()];

    if (slot->open && terminator_same_client_auth(slot->open->terminator, entry->terminator))
        return slot->open;
    if (slot->open) {
        slot->open->superseded = true;
        close_listener(slot->open);
    }
    slot->open = slot->spare;
    slot->spare = NULL;
    *slot->open = (struct worker_listener){.socket = listen_socket_hold(entry->socket)};
    return slot->open;
}

static void open_listener(const struct listener_address *entry, struct config_ref *ref)
{
    const struct listener_config *config = entry->config;
    struct worker_listener *listener = listener_for(entry);
    struct config_ref *old = listener->http.ref;
    bool counted = old && listener->http.config->max_connections_per_ip != UNLIMITED;

    listener->http = (struct http_listener){
        .listener = {.methods = &socket_client_methods, .serve = exchange_serve, .left = on_client_left},
        .ref = config_pin(ref),
        .config = config,
        .trusted = ref->runtime->trusted[config->section.index],
    };
    listener->http.listener.limits = (struct listener_limits){
        .header_timeout_ms = config->header_timeout_ms,
        .body_timeout_ms = config->body_timeout_ms,
        .send_timeout_ms = config->send_timeout_ms,
        .idle_timeout_ms = config->idle_timeout_ms,
        .min_rate = config->min_rate,
        .max_header_size = config->max_header_size,
        .max_requests = config->max_requests,
    };
    listener->terminator = entry->terminator;
    if (counted || config->max_connections_per_ip != UNLIMITED)
        admission_recount(listener);
    if (old)
        config_unpin(old);
}

static void open_listeners(void *argument)
{
    const struct generation *generation = argument;

    budget_report();
    for (size_t i = 0; i < generation->address_count; i++)
        if (!generation->addresses[i].admin)
            open_listener(&generation->addresses[i], generation_ref(generation, thread_index()));
}

static void warn_of_memory(void)
{
    log_folded(LEVEL_WARN, "memory is near or past max_memory; raise it, or lower max_connections");
}

void workers_open_listeners(struct generation *generation)
{
    max_clients = machine_max_connections(generation->config->global);
    budget_set(machine_max_memory(generation->config->global), worker_count, warn_of_memory);
    budget_report();
    for (size_t i = 0; i < worker_count; i++)
        machine_pin_worker(generation->config->global, workers[i].thread, i);
    workers_call(open_listeners, generation);
}

struct succession {
    const struct generation *old, *next;
};

static void close_listeners(void *argument)
{
    const struct succession *succession = argument;

    read_inbox(&workers[thread_index()].inbox_filled);
    for (size_t i = 0; i < succession->old->address_count; i++) {
        const struct listener_address *entry = &succession->old->addresses[i];
        if (entry->admin || generation_find_address(succession->next, &entry->address))
            continue;
        close_listener(entry->socket->slots[thread_index()].open);
    }
}

void workers_close_listeners(const struct generation *old, const struct generation *next)
{
    workers_call(close_listeners, &(struct succession){old, next});
}

static void abort_clients(void *unused)
{
    (void)unused;
    clients_abort();
}

void workers_abort_clients(void)
{
    workers_call(abort_clients, NULL);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;

    this_thread.thread_index = worker->index;
    loop_enter(worker->loop);
    pools_init_worker();
    loop_run();
    context_stop();
    return NULL;
}

static bool start_worker(struct worker *worker, size_t index)
{
    char name[32];

    memset(worker, 0, offsetof(struct worker, inbox));
    worker->index = index;
    worker->inbox_filled.deliver = read_inbox;
    worker->room_needed.deliver = make_room;
    worker->roll_call.deliver = answer_roll_call;
    worker->loop = loop_create();
    snprintf(name, sizeof name, "worker %zu", index);
    return worker->loop && thread_start(&worker->thread, name, run_worker, worker);
}

bool workers_start(void)
{
    workers = aligned_alloc(CACHE_LINE, worker_count * sizeof *workers);
    while (workers && started_count < worker_count && start_worker(&workers[started_count], started_count))
        started_count++;
    return started_count == worker_count;
}

static void stop_worker(void *unused)
{
    (void)unused;
    loop_stop();
}

void workers_stop(void)
{
    workers_call(stop_worker, NULL);
    for (size_t i = 0; i < started_count; i++)
        pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < started_count; i++)
        loop_destroy(workers[i].loop);
    free(workers);
}
