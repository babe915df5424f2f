/*
 * The link to the store is:
 *
 *     idle       without [cluster], or after a stop
 *     waiting    to connect again, for longer after each failure
 *     greeting   connects, logs in, chooses the database and has a first heartbeat
 *     joined     services tick and call; a heartbeat each second shows whether the store takes writes
 *     leaving    the last tick's calls are under way, for at most LEAVE_MS
 *
 * A failure leads back to waiting. In the store:
 *
 *     PREFIX epoch    16 random hex digits, set by whoever finds none. A machine that reads other digits than
 *                     before knows that the data was lost. Expires a week after the last heartbeat.
 */
#include "cluster/cluster.h"

#include <errno.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/random.h"
#include "cluster/state.h"
#include "cluster/trouble.h"
#include "loop/timer.h"

#define EPOCH_LIFETIME_MS "604800000"

enum {
    FIRST_RETRY_MS = 50,
    LONGEST_RETRY_MS = 2000,
    HEARTBEAT_MS = 1000,
    TICKS_PER_HEARTBEAT = 4, /* where that is sooner */
    LEAVE_MS = 1000,
    ID_DIGITS = 16,
    EPOCH_KEY_BYTES = CLUSTER_MOST_NAME_BYTES + 32,
};

enum link_state { LINK_IDLE, LINK_WAITING, LINK_GREETING, LINK_JOINED, LINK_LEAVING };

static void connect_now(struct timer *timer);
static void tick(struct timer *timer);
static void beat(struct timer *timer);
static void give_up_leaving(struct timer *timer);
static void drop_connection(struct task *task);

static struct cluster_service *services;

static struct {
    const struct cluster_settings *settings;
    enum link_state state;
    struct valkey_client *client;
    struct timer retry, tick, heartbeat, leave;
    struct task drop; /* queued once the store has refused the connection as a whole */
    uint64_t retry_ms;
    bool stopping, has_joined, took_write;
    uint64_t epoch; /* a hash of it, or 0 for none */
    uint64_t round_trip_us;
    struct store_counts counts;
    char machine_id[ID_DIGITS];
} self = {.retry.expire = connect_now,
          .tick.expire = tick,
          .heartbeat.expire = beat,
          .leave.expire = give_up_leaving,
          .drop.run = drop_connection};

#define TELL_SERVICES(method)                                                    \
    for (const struct cluster_service *each = services; each; each = each->next) \
        if (each->method)                                                        \
    each->method()

void cluster_register(struct cluster_service *service)
{
    service->next = services;
    services = service;
}

static struct slice make_id(char digits[ID_DIGITS])
{
    unsigned char bytes[ID_DIGITS / 2];

    random_fill(bytes, sizeof bytes);
    seal_write_hex(digits, bytes, sizeof bytes);
    return (struct slice){digits, ID_DIGITS};
}

/* Connecting, and losing the connection */

static void disconnect(enum link_state next)
{
    struct valkey_client *client = self.client;

    self.state = next;
    self.client = NULL;
    timer_stop(&self.retry);
    timer_stop(&self.tick);
    timer_stop(&self.heartbeat);
    timer_stop(&self.leave);
    task_cancel(&self.drop);
    valkey_close(client);
}

/* After a random part of the delay, so that a fleet does not return in step. */
static void retry_later(void)
{
    uint32_t chance;

    self.counts.failures++;
    disconnect(self.stopping ? LINK_IDLE : LINK_WAITING);
    if (self.stopping)
        return;
    self.retry_ms = self.retry_ms ? LESSER(self.retry_ms * 2, LONGEST_RETRY_MS) : FIRST_RETRY_MS;
    random_fill(&chance, sizeof chance);
    timer_start(&self.retry, self.retry_ms - chance % (self.retry_ms / 2));
}

static bool is_dropping(void)
{
    return task_is_queued(&self.drop);
}

static void drop_connection(struct task *task)
{
    (void)task;
    retry_later();
}

/* For callbacks, which may not close the client. */
static void abandon(enum valkey_failure failure, const char *why)
{
    trouble_note_failure(self.settings, failure, why);
    task_wake(&self.drop);
}

static void on_failed(enum valkey_failure failure, const char *why)
{
    if (!is_dropping())
        trouble_note_failure(self.settings, failure, why);
    retry_later();
}

/* Calls */

static bool send_command(const struct slice *words, size_t count, void (*done)(void *, const struct reply *),
                         void *context)
{
    /* Each script counts as a command of its own. */
    struct slice command = words[count > 1 && slice_equal(words[0], SLICE("EVAL"))];
    struct valkey_call call = {.done = done, .context = context, .tag = hash_bytes(command, 0) | 1};

    if (valkey_send(self.client, words, count, call))
        return true;
    self.counts.unsent++;
    return false;
}

/* A greeting cannot do without any of its commands. */
#define SEND_OWN(done, ...) \
    send_own((const struct slice[]){__VA_ARGS__}, COUNT_OF(((const struct slice[]){__VA_ARGS__})), done)

static void send_own(const struct slice *words, size_t count, void (*done)(void *, const struct reply *))
{
    if (!send_command(words, count, done, NULL) && self.state == LINK_GREETING)
        abandon(VALKEY_UNREACHABLE, error_text(ENOMEM));
}

static void choose_database(void *unused, const struct reply *reply);
static void on_epoch(void *unused, const struct reply *reply);

static void note_refusal(const struct valkey_call *call, struct slice text)
{
    struct refusal refusal = {text, call->tag, .of_login = call->done == choose_database};
    enum refusal_scope scope = trouble_note_refusal(self.settings, refusal);

    self.counts.refusals++;
    /* A store that is only full is still worth reading. */
    if (self.state == LINK_GREETING ? scope != REFUSES_WRITES || !timer_is_running(&self.heartbeat)
                                    : scope == REFUSES_CONNECTION)
        task_wake(&self.drop);
}

static void on_answered(const struct valkey_call *call, const struct reply *reply)
{
    if (reply) {
        uint64_t taken_us = clock_now_us() - call->sent_us;
        self.counts.latency.counts[histogram_bucket(taken_us)]++;
        self.counts.latency.sum_us += taken_us;
        if (call->done == on_epoch)
            self.round_trip_us = taken_us;
        if (reply->type != REPLY_ERROR)
            trouble_note_success(call->tag);
        else if (!is_dropping())
            note_refusal(call, reply->text);
    }
    if (call->done)
        call->done(call->context, reply);
}

bool cluster_call(const struct slice *words, size_t count,
                  void (*done)(void *context, const struct reply *reply), void *context)
{
    return cluster_is_connected() && send_command(words, count, done, context);
}

/* Heartbeats and ticks */

static void tick(struct timer *timer)
{
    timer_start(timer, self.settings->sync_interval_ms);
    TELL_SERVICES(tick);
}

static void start_services(void)
{
    TELL_SERVICES(connected);
    tick(&self.tick);
}

static void join(void)
{
    if (!self.has_joined && !trouble_text())
        log_write(LEVEL_INFO, "joined the cluster %s at %s", self.settings->name, self.settings->url.shown);
    self.state = LINK_JOINED;
    self.has_joined = true;
    self.counts.connections++;
}

/* Returns whether it is new. A full store may have none. */
static bool note_epoch(struct slice text)
{
    uint64_t known = self.epoch;

    self.epoch = text.data ? hash_bytes(text, 0) | 1 : 0;
    if (known && self.epoch != known) {
        self.counts.losses++;
        log_folded(LEVEL_WARN,
                   "the store %s has lost its data, as by a restart or a flush; the machines refill it",
                   self.settings->url.shown);
    }
    return self.epoch != known;
}

static struct slice name_epoch(char text[static EPOCH_KEY_BYTES])
{
    snprintf(text, EPOCH_KEY_BYTES, "%.*sepoch", SLICE_ARGUMENTS(self.settings->prefix));
    return slice_from(text);
}

static void on_epoch_offered(void *unused, const struct reply *reply)
{
    (void)unused;
    self.took_write = reply && reply->type != REPLY_ERROR;
}

static void on_epoch(void *unused, const struct reply *reply)
{
    (void)unused;
    if (!reply || is_dropping() || self.state == LINK_LEAVING)
        return;
    /* Or each heartbeat would fetch it, and keep it alive. */
    if (reply_is_left_out(reply))
        SEND_OWN(NULL, SLICE("DEL"), name_epoch((char[EPOCH_KEY_BYTES]){0}));

    bool afresh = reply->type != REPLY_ERROR && note_epoch(reply_text(reply));
    if (self.state == LINK_GREETING) {
        join();
        afresh = true;
    }
    if (self.took_write && reply->type != REPLY_ERROR)
        afresh |= trouble_note_health(self.settings);
    if (!trouble_text())
        self.retry_ms = 0;
    if (afresh)
        start_services();
}

static void beat(struct timer *timer)
{
    char text[EPOCH_KEY_BYTES], digits[ID_DIGITS];
    struct slice key = name_epoch(text), lifetime = SLICE(EPOCH_LIFETIME_MS);

    timer_start(timer, LESSER(HEARTBEAT_MS, TICKS_PER_HEARTBEAT * self.settings->sync_interval_ms));
    SEND_OWN(on_epoch_offered, SLICE("SET"), key, make_id(digits), SLICE("NX"), SLICE("PX"), lifetime);
    SEND_OWN(NULL, SLICE("PEXPIRE"), key, lifetime);
    SEND_OWN(on_epoch, SLICE("GET"), key);
}

/* The greeting. Each step waits for the one before, or a refused SELECT would let us write to database 0. */

static void begin_heartbeats(void *unused, const struct reply *reply)
{
    (void)unused;
    if (reply_text(reply).data)
        beat(&self.heartbeat);
    else if (reply && reply->type != REPLY_ERROR)
        abandon(VALKEY_GARBLED, "a reply is of the wrong type");
}

static void choose_database(void *unused, const struct reply *reply)
{
    char digits[NUMBER_DIGITS];
    uint64_t database = self.settings->url.database;

    if (database && reply_text(reply).data)
        SEND_OWN(begin_heartbeats, SLICE("SELECT"), number_format(digits + sizeof digits, database, 10));
    else
        begin_heartbeats(unused, reply);
}

static void log_in(void)
{
    const struct valkey_url *url = &self.settings->url;

    if (url->user.length)
        SEND_OWN(choose_database, SLICE("AUTH"), url->user, url->password);
    else if (url->password.length)
        SEND_OWN(choose_database, SLICE("AUTH"), url->password);
    else
        choose_database(NULL, &(struct reply){.type = REPLY_TEXT, .text = SLICE("OK")});
}

static void connect_now(struct timer *timer)
{
    static const struct valkey_events events = {log_in, on_answered, on_failed};

    (void)timer;
    self.state = LINK_GREETING;
    self.client = valkey_open(&self.settings->url.endpoint, self.settings->dialer, &events);
    if (!self.client)
        on_failed(VALKEY_UNREACHABLE, error_text(ENOMEM));
}

/* Reloads and the stop */

void cluster_commit(const struct cluster_settings *settings)
{
    const struct cluster_settings *old = self.settings;
    bool same_data = old && settings && cluster_settings_share_data(old, settings);

    if (!old && !settings)
        return;
    if (same_data && cluster_settings_share_login(old, settings)) {
        self.settings = settings;
        if (timer_is_running(&self.tick) && settings->sync_interval_ms < old->sync_interval_ms)
            timer_start(&self.tick, settings->sync_interval_ms);
        return;
    }
    disconnect(LINK_IDLE);
    self.settings = settings;
    self.retry_ms = 0;
    if (!same_data) {
        self.epoch = 0;
        self.has_joined = false;
        trouble_forget();
        TELL_SERVICES(reset);
    }
    if (settings && !self.stopping)
        connect_now(&self.retry);
}

static void give_up_leaving(struct timer *timer)
{
    (void)timer;
    disconnect(LINK_IDLE);
}

void cluster_stop(void)
{
    if (self.stopping)
        return;
    self.stopping = true;
    if (self.state != LINK_JOINED) {
        disconnect(LINK_IDLE);
        return;
    }
    self.state = LINK_LEAVING;
    timer_stop(&self.tick);
    timer_stop(&self.heartbeat);
    timer_start(&self.leave, LEAVE_MS);
    TELL_SERVICES(tick);
}

bool cluster_is_busy(void)
{
    return self.state == LINK_LEAVING && valkey_calls_under_way(self.client);
}

/* What services and the status ask */

bool cluster_is_configured(void)
{
    return self.settings;
}

bool cluster_is_connected(void)
{
    return self.state == LINK_JOINED || self.state == LINK_LEAVING;
}

bool cluster_is_leaving(void)
{
    return self.stopping;
}

uint64_t cluster_sync_interval_ms(void)
{
    return self.settings->sync_interval_ms;
}

struct slice cluster_key_prefix(void)
{
    return self.settings->prefix;
}

struct slice cluster_machine_id(void)
{
    return self.machine_id[0] ? (struct slice){self.machine_id, ID_DIGITS} : make_id(self.machine_id);
}

bool cluster_seal(struct slice label, struct slice plain, struct buffer *out)
{
    return seal_close(&self.settings->keys, label, plain, out);
}

bool cluster_open(struct slice label, struct slice sealed, struct buffer *out)
{
    if (seal_open(&self.settings->keys, label, sealed, out))
        return true;
    if (!out->failed)
        log_folded(LEVEL_WARN,
                   "the store %s holds data that is damaged or sealed with another secret, and is ignored; "
                   "give every machine the same secret",
                   self.settings->url.shown);
    return false;
}

void cluster_hash(struct slice text, struct buffer *out)
{
    seal_hash(&self.settings->keys, text, out);
}

static enum store_state store_state(void)
{
    if (trouble_is_refusal())
        return STORE_REFUSING;
    if (cluster_is_connected())
        return STORE_UP;
    return trouble_text() ? STORE_AWAY : STORE_CONNECTING;
}

struct cluster_state cluster_state(void)
{
    static const char *const words[] = {"connecting", "up", "refusing", "away"};
    enum store_state state = store_state();

    return (struct cluster_state){.name = self.settings->name,
                                  .store = self.settings->url.shown,
                                  .state = state,
                                  .state_word = words[state],
                                  .trouble = state == STORE_UP ? NULL : trouble_text(),
                                  .round_trip_us = self.round_trip_us,
                                  .counts = &self.counts};
}
