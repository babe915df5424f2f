/*
 * The states of a slot:
 *
 *     UNDECIDED  a handshake has made it on demand; it is pending until the manager sets or refuses it
 *     REFUSED    its name is not demanded again until its time is up, or newer refusals push it out
 *     SET        by the manager, as a new slot or from either of those; it stays so until it is removed
 */
#include "certificates/store.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <time.h>

/* Each bounds what strangers can make us hold. */
enum { MOST_WAITS = 1024, MOST_UNDECIDED = 1024, MOST_REFUSED = 1024 };

enum slot_state { SLOT_SET, SLOT_UNDECIDED, SLOT_REFUSED };

struct slot {
    const char *name;
    struct bundle *bundle;
    struct list waits;
    struct list link; /* among the demanded or the refused, if either */
    union {
        struct ip client;  /* who demanded it */
        uint64_t until_ms; /* of a refusal */
    };
    enum slot_state state;
    bool pending;
    char text[];
};

/* The worker's own, but for `link`, which the lock guards. */
struct wait {
    struct list link;
    struct message over;
    struct loop *home;
    struct task *task; /* NULL once it is over */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    void *slots;
    size_t counts[SLOT_REFUSED + 1], wait_count;
    struct list demanded, undecided, refused; /* the first two until the manager takes them */
    struct loop *control;
    struct message *on_demand;
} store = {.demanded = {&store.demanded, &store.demanded},
           .undecided = {&store.undecided, &store.undecided},
           .refused = {&store.refused, &store.refused}};

static struct slot *find(const char *name)
{
    struct slot **found = tfind(&name, &store.slots, name_compare);

    return found ? *found : NULL;
}

static struct slot *add(const char *name, enum slot_state state)
{
    size_t size = strlen(name) + 1;
    struct slot *slot = calloc(1, sizeof *slot + size);

    if (!slot)
        return NULL;
    slot->name = memcpy(slot->text, name, size);
    slot->state = state;
    list_init(&slot->waits);
    if (!tsearch(slot, &store.slots, name_compare)) {
        free(slot);
        return NULL;
    }
    store.counts[state]++;
    return slot;
}

static void change_state(struct slot *slot, enum slot_state state)
{
    store.counts[slot->state]--;
    store.counts[slot->state = state]++;
    list_remove(&slot->link);
}

static void end_waits(struct slot *slot)
{
    slot->pending = false;
    for (struct list *link; (link = list_shift(&slot->waits));) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        loop_post(wait->home, &wait->over);
    }
}

static void destroy(struct slot *slot)
{
    end_waits(slot);
    list_remove(&slot->link);
    tdelete(slot, &store.slots, name_compare);
    store.counts[slot->state]--;
    bundle_release(slot->bundle);
    free(slot);
}

static void on_over(struct message *message)
{
    struct wait *wait = CONTAINER_OF(message, struct wait, over);

    task_wake(wait->task);
    wait->task = NULL;
}

static void demand(struct slot *slot, const struct client *client)
{
    if (list_is_linked(&slot->link))
        return;
    slot->client = *client_ip(client);
    list_append(slot->state == SLOT_SET ? &store.demanded : &store.undecided, &slot->link);
    loop_post(store.control, store.on_demand);
}

static struct slot *find_or_demand(const char *name, const struct client *client)
{
    struct slot *slot = find(name);

    if (slot && slot->state == SLOT_REFUSED && slot->until_ms <= clock_now_ms()) {
        destroy(slot);
        slot = NULL;
    }
    if (!slot && store.counts[SLOT_UNDECIDED] < MOST_UNDECIDED && (slot = add(name, SLOT_UNDECIDED))) {
        slot->pending = true;
        demand(slot, client);
    }
    return slot;
}

static bool begin_wait(struct slot *slot, struct client *client)
{
    struct wait *wait = store.wait_count < MOST_WAITS ? malloc(sizeof *wait) : NULL;

    if (slot->state == SLOT_SET)
        demand(slot, client);
    if (!wait)
        return false;
    *wait = (struct wait){.over.deliver = on_over, .home = loop_current(), .task = &client->task};
    list_append(&slot->waits, &wait->link);
    store.wait_count++;
    client->codec = wait;
    return true;
}

enum offer store_offer(const char *name, bool on_demand, SSL *ssl, struct client *client)
{
    bool may_wait = !client->codec;

    pthread_mutex_lock(&lock);
    struct slot *slot = on_demand && may_wait && store.on_demand ? find_or_demand(name, client) : find(name);
    bool waits = slot && slot->pending && may_wait && !bundle_is_valid(slot->bundle, time(NULL)) &&
                 begin_wait(slot, client);
    struct bundle *bundle = slot && !waits ? bundle_hold(slot->bundle) : NULL;
    pthread_mutex_unlock(&lock);

    bool offered = bundle && credential_offer(&bundle->credential, ssl);
    bundle_release(bundle);
    return waits ? OFFER_LATER : offered ? OFFER_MADE : OFFER_NONE;
}

bool store_client_waits(const struct client *client)
{
    return client->codec && ((const struct wait *)client->codec)->task;
}

void store_end_wait(struct client *client)
{
    struct wait *wait = client->codec;

    if (!wait)
        return;
    pthread_mutex_lock(&lock);
    list_remove(&wait->link);
    store.wait_count--;
    pthread_mutex_unlock(&lock);
    loop_recall(&wait->over);
    free(wait);
    client->codec = NULL;
}

void store_open(struct message *on_demand)
{
    pthread_mutex_lock(&lock);
    store.control = loop_current();
    store.on_demand = on_demand;
    while (!on_demand && store.slots)
        destroy(*(struct slot **)store.slots);
    pthread_mutex_unlock(&lock);
}

bool store_set(const char *name, struct bundle *bundle, bool pending)
{
    pthread_mutex_lock(&lock);
    struct slot *slot = find(name);
    if (!slot)
        slot = add(name, SLOT_SET);

    struct bundle *old = slot ? slot->bundle : NULL;
    if (slot) {
        if (slot->state != SLOT_SET)
            change_state(slot, SLOT_SET);
        slot->bundle = bundle_hold(bundle);
        if (!pending || bundle_is_valid(bundle, time(NULL)))
            end_waits(slot);
        slot->pending = pending;
    }
    pthread_mutex_unlock(&lock);
    bundle_release(old);
    return slot;
}

void store_remove(const char *name)
{
    pthread_mutex_lock(&lock);
    struct slot *slot = find(name);
    if (slot)
        destroy(slot);
    pthread_mutex_unlock(&lock);
}

static void refuse(struct slot *slot, uint64_t duration_ms)
{
    if (!duration_ms) {
        destroy(slot);
        return;
    }
    end_waits(slot);
    change_state(slot, SLOT_REFUSED);
    slot->until_ms = clock_now_ms() + duration_ms;
    list_append(&store.refused, &slot->link);
    if (store.counts[SLOT_REFUSED] > MOST_REFUSED)
        destroy(CONTAINER_OF(store.refused.next, struct slot, link));
}

void store_refuse(const char *name, uint64_t duration_ms)
{
    pthread_mutex_lock(&lock);
    struct slot *slot = find(name);
    if (slot && slot->state == SLOT_UNDECIDED)
        refuse(slot, duration_ms);
    pthread_mutex_unlock(&lock);
}

bool store_take_demand(struct demand *taken, bool any)
{
    pthread_mutex_lock(&lock);
    struct list *link =
        list_shift(any && list_is_empty(&store.demanded) ? &store.undecided : &store.demanded);
    if (link) {
        const struct slot *slot = CONTAINER_OF(link, struct slot, link);
        memcpy(taken->name, slot->name, strlen(slot->name) + 1);
        taken->client = slot->client;
    }
    pthread_mutex_unlock(&lock);
    return link;
}
