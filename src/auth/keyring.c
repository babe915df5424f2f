#include "auth/keyring.h"

#include <stdlib.h>

#include "loop/clock.h"

/* Anybody can make up a key's id, and must not set the pace of requests to the issuer. */
enum { DOUBT_INTERVAL_MS = 5000 };

static void on_doubt(struct message *message)
{
    struct keyring *ring = CONTAINER_OF(message, struct keyring, doubt);

    if (ring->fetcher)
        task_wake(ring->fetcher);
}

struct keyring *keyring_create(void)
{
    struct keyring *ring = malloc(sizeof *ring);

    if (ring)
        *ring = (struct keyring){.holders = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .doubt.deliver = on_doubt};
    return ring;
}

struct keyring *keyring_hold(struct keyring *ring)
{
    ring->holders++;
    return ring;
}

void keyring_release(void *ring)
{
    struct keyring *self = ring;

    if (--self->holders)
        return;
    /* A ring that has been served is let go last by a served config, which the control thread frees. */
    if (self->control)
        loop_recall(&self->doubt);
    key_set_release(self->set);
    free(self);
}

void keyring_replace(struct keyring *ring, struct key_set *set)
{
    pthread_mutex_lock(&ring->lock);
    struct key_set *old = ring->set;
    ring->set = set;
    ring->edition = set->edition;
    pthread_mutex_unlock(&ring->lock);
    key_set_release(old);
}

struct key_set *keyring_take(struct keyring *ring)
{
    pthread_mutex_lock(&ring->lock);
    struct key_set *set = key_set_hold(ring->set);
    pthread_mutex_unlock(&ring->lock);
    return set;
}

void keyring_doubt(struct keyring *ring)
{
    struct loop *control = ring->control;
    uint64_t next_ms = ring->next_doubt_ms;

    if (control && clock_now_ms() >= next_ms &&
        atomic_compare_exchange_strong(&ring->next_doubt_ms, &next_ms, clock_now_ms() + DOUBT_INTERVAL_MS))
        loop_post(control, &ring->doubt);
}
