/*
 * acme:files:HASH     Of a name and the `directory` URLs, with a blank before each. A hash that expires 100
 *                     days after its last change, or 10 if it holds no certificate. It is replaced only by a
 *                     machine that knows its tag.
 *
 *                         tag           certificate_tag, or PROMISED
 *                         record        state.json, sealed under the key and " record"
 *                         certificate   certificate.pem, sealed under the key and " certificate"; or empty
 *
 * acme:account:HASH   Of a `directory` URL. The account's key in PEM, sealed under the key. The first offer
 *                     stands, and expires 100 days after a machine last asked for it.
 */
#include "cluster/certificate_calls.h"

#include <semaphore.h>
#include <stdlib.h>

#include "base/log.h"
#include "cluster/certificate_leases.h"
#include "cluster/certificate_news.h"
#include "loop/clock.h"
#include "loop/loop.h"

#define LONG_EXPIRY_S "8640000"
#define SHORT_EXPIRY_S "864000"

enum {
    MOST_TEXT_BYTES = 256 << 10,
    MOST_TEXTS = 3,
    LONGEST_LEASE_MS = TICKS_IN_A_LEASE * 60 * 1000, /* at the longest sync_interval */
    PROOF_RETRY_MS = 100,
};

/*
 * Keys: files, lease. Arguments: machine, the lease's length or 0, own certificate's half of the tag or "",
 * the lease's length again, the longest that any machine may have, LEASES_IN_A_PROMISE.
 *
 * A lease or a promise that lasts longer than that, as after the store's clock was put back, would keep every
 * machine from ordering. So it is cut to this machine's length.
 */
static const char read_script[] =
    "local function bound(key,leases) local left=redis.call('PTTL',key) "
    "if left==-1 or left>leases*ARGV[5] then redis.call('PEXPIRE',key,leases*ARGV[4]) end end "
    "local v=redis.call('HMGET',KEYS[1],'tag','record','certificate') "
    "v[1]=v[1] and v[1]:sub(1,32) "
    "if v[1]=='" PROMISED "' then bound(KEYS[1],ARGV[6]) end "
    "local holder,access=redis.call('GET',KEYS[2]),'read' "
    "if holder and holder~=ARGV[1] then access='taken' bound(KEYS[2],1) "
    "elseif ARGV[2]~='0' and (v[1]~='" PROMISED "' or ARGV[3]~='') then "
    "access=redis.pcall('SET',KEYS[2],ARGV[1],'PX',ARGV[2]).err and 'refused' or 'leased' end "
    "if v[1] and ARGV[3]~='' and v[1]:sub(1,#ARGV[3])==ARGV[3] then v[3]=1 end "
    "return {v[1],v[2],v[3],access,redis.call('PTTL',KEYS[2])}";

/* Keys: files, news. Arguments: the known tag, tag, record, certificate, expiry, an item or "". */
static const char write_script[] =
    LUA_NOW LUA_TELL "local tag=redis.call('HGET',KEYS[1],'tag') "
                     "if tag and tag~='" PROMISED "' and tag:sub(1,32)~=ARGV[1] then return 0 end "
                     "redis.call('HSET',KEYS[1],'tag',ARGV[2],'record',ARGV[3],'certificate',ARGV[4]) "
                     "redis.call('EXPIRE',KEYS[1],ARGV[5]) "
                     "if ARGV[6]~='' then tell(KEYS[2],ARGV[6]) end return 1";

static const char account_script[] = "if ARGV[1]~='' then redis.call('SET',KEYS[1],ARGV[1],'NX') end "
                                     "redis.call('EXPIRE',KEYS[1]," LONG_EXPIRY_S ") "
                                     "return redis.call('GET',KEYS[1])";

static const char tell_script[] = LUA_NOW LUA_TELL "return tell(KEYS[1],ARGV[1])";

/* How many machines are alive, and have yet to read an item of this time. */
static const char laggards_script[] = LUA_NOW "return redis.call('ZCOUNT',KEYS[1],now-ARGV[2],ARGV[1])";

/* On the helper's stack, and the control thread's from `start` until `done`. */
struct blocking_call {
    struct message start;
    sem_t done;
    struct issuance *issuance;
    bool (*send)(struct blocking_call *call);
    void (*take)(struct blocking_call *call, const struct reply *reply); /* NULL if the store is away */

    /* Each kind uses some of these. */
    const struct shared_files *files;
    struct lease *lease;
    struct slice tag;
    bool announces;
    const char *directory, *offer, *key_authorization;
    enum challenge_kind kind;
    int64_t told_ms;

    bool is_answered, lacked_memory, was_damaged;
    int64_t number;
    enum shared_access access;
    uint64_t wait_ms, interval_ms;
    struct slice texts[MOST_TEXTS]; /* from malloc, each with a NUL; then the issuance's */
};

enum { TEXT_TAG, TEXT_RECORD, TEXT_PEM };

static struct loop *control_loop;
static bool doubts;

/* The control thread's side. */

static void on_reply(void *context, const struct reply *reply)
{
    struct blocking_call *call = context;

    call->is_answered = reply && reply->type != REPLY_ERROR;
    reply_number(reply, &call->number);
    if (call->take && cluster_is_configured())
        call->take(call, call->is_answered ? reply : NULL);
    sem_post(&call->done);
}

static void start(struct message *message)
{
    struct blocking_call *call = CONTAINER_OF(message, struct blocking_call, start);

    if (!cluster_is_connected() || !call->send(call))
        on_reply(call, NULL);
}

static void keep_text(struct blocking_call *call, size_t place, struct slice text)
{
    char *copy = calloc(1, text.length + 1);

    if (copy)
        call->texts[place] = (struct slice){memcpy(copy, text.data, text.length), text.length};
    call->lacked_memory |= !copy;
}

/* Clears the label. */
static void keep_opened(struct blocking_call *call, size_t place, struct buffer *label,
                        const struct reply *reply)
{
    struct slice sealed = reply_text(reply);
    struct buffer plain = {0};

    if (sealed.length && sealed.length <= MOST_TEXT_BYTES &&
        cluster_open(buffer_slice(label), sealed, &plain)) {
        keep_text(call, place, buffer_slice(&plain));
        if (plain.data)
            explicit_bzero(plain.data, plain.end);
    }
    call->lacked_memory |= label->failed || plain.failed;
    buffer_clear(&plain);
    buffer_clear(label);
}

/* Clears the label. Appends nothing for NO_SLICE. */
static void seal(struct buffer *label, struct slice plain, struct buffer *out)
{
    if (plain.data && (label->failed || !cluster_seal(buffer_slice(label), plain, out)))
        out->failed = true;
    buffer_clear(label);
}

static struct buffer *label_of(const struct issuance *issuance, const char *field, struct buffer *out)
{
    certificate_files_key(issuance->name, issuance->settings, out);
    buffer_printf(out, " %s", field);
    return out;
}

static bool send_read(struct blocking_call *call)
{
    const struct issuance *issuance = call->issuance;
    struct buffer words[8] = {0};

    call->wait_ms = leases_settling_ms();
    certificate_files_key(issuance->name, issuance->settings, &words[0]);
    certificate_key("lease", issuance_domain(issuance), &words[1]);
    buffer_append(&words[2], cluster_machine_id());
    buffer_append_number(&words[3], call->lease && !call->wait_ms ? certificate_lease_ms() : 0);
    if (call->files->pem.data) {
        certificate_tag(issuance->name, call->files->version, &words[4]);
        buffer_truncate(&words[4], LESSER(buffer_length(&words[4]), TAG_HALF));
    }
    buffer_append_number(&words[5], certificate_lease_ms());
    buffer_append_number(&words[6], LONGEST_LEASE_MS);
    buffer_append_number(&words[7], LEASES_IN_A_PROMISE);
    return script_call((struct script){read_script, 2, COUNT_OF(words), words}, on_reply, call);
}

static void take_read(struct blocking_call *call, const struct reply *reply)
{
    struct slice access = reply_text(reply_item(reply, 3)), tag = reply_text(reply_item(reply, 0));
    struct buffer label = {0};
    int64_t left_ms = 0;

    call->access = SHARED_READ;
    if (!access.data || slice_equal(access, SLICE("refused"))) {
        doubts = true;
        call->wait_ms = leases_patience_ms();
        call->access = call->wait_ms ? SHARED_AWAY : SHARED_LONG_AWAY;
    } else if (call->lease && slice_equal(access, SLICE("leased"))) {
        call->access = SHARED_LEASED;
        lease_keep(call->lease);
    } else if (slice_equal(access, SLICE("taken"))) {
        call->access = SHARED_TAKEN;
        reply_number(reply_item(reply, 4), &left_ms);
        call->wait_ms = LESSER((uint64_t)left_ms, certificate_lease_ms());
    } else if (slice_equal(tag, SLICE(PROMISED))) {
        call->wait_ms = certificate_lease_ms();
    }
    call->is_answered = access.data;
    if (tag.data)
        keep_text(call, TEXT_TAG, slice_take(tag, 2 * TAG_HALF));
    keep_opened(call, TEXT_RECORD, label_of(call->issuance, "record", &label), reply_item(reply, 1));
    keep_opened(call, TEXT_PEM, label_of(call->issuance, "certificate", &label), reply_item(reply, 2));
    reply_number(reply_item(reply, 2), &call->number);
}

static bool send_write(struct blocking_call *call)
{
    const struct issuance *issuance = call->issuance;
    const struct shared_files *files = call->files;
    struct buffer words[8] = {0}, label = {0};

    certificate_files_key(issuance->name, issuance->settings, &words[0]);
    certificate_key("news", NULL, &words[1]);
    buffer_append(&words[2], call->tag);
    certificate_tag(issuance->name, files->version, &words[3]);
    keep_text(call, TEXT_TAG, buffer_slice(&words[3]));
    seal(label_of(issuance, "record", &label), files->record, &words[4]);
    seal(label_of(issuance, "certificate", &label), files->pem, &words[5]);
    buffer_append(&words[6], files->pem.data ? SLICE(LONG_EXPIRY_S) : SLICE(SHORT_EXPIRY_S));
    if (call->announces)
        news_of_files(issuance->name, files->version, &words[7]);
    return script_call((struct script){write_script, 2, COUNT_OF(words), words}, on_reply, call);
}

static void take_write(struct blocking_call *call, const struct reply *reply)
{
    call->is_answered = reply && reply->type == REPLY_NUMBER;
    doubts |= !call->is_answered;
}

static bool send_account(struct blocking_call *call)
{
    struct buffer words[2] = {0}, label = {0};

    certificate_key("account", call->directory, &words[0]);
    certificate_key("account", call->directory, &label);
    seal(&label, call->offer ? slice_from(call->offer) : NO_SLICE, &words[1]);
    return script_call((struct script){account_script, 1, COUNT_OF(words), words}, on_reply, call);
}

/* A damaged key makes way for the next offer, or it would stand for ever. */
static void take_account(struct blocking_call *call, const struct reply *reply)
{
    struct buffer key = {0};

    certificate_key("account", call->directory, &key);
    keep_opened(call, TEXT_PEM, &key, reply);
    call->was_damaged = reply_text(reply).data && !call->texts[TEXT_PEM].data && !call->lacked_memory;
    if (!call->was_damaged)
        return;
    certificate_key("account", call->directory, &key);
    if (!key.failed)
        cluster_call((struct slice[]){SLICE("DEL"), buffer_slice(&key)}, 2, NULL, NULL);
    buffer_clear(&key);
}

static bool send_proof(struct blocking_call *call)
{
    struct buffer words[2] = {0};

    certificate_key("news", NULL, &words[0]);
    if (call->kind)
        news_of_proof(call->issuance->name, call->kind, call->key_authorization, &words[1]);
    else
        news_of_withdrawal(call->key_authorization, &words[1]);
    return script_call((struct script){tell_script, 1, COUNT_OF(words), words}, on_reply, call);
}

static void take_proof(struct blocking_call *call, const struct reply *reply)
{
    call->wait_ms = reply ? certificate_lease_ms() : leases_patience_ms();
    call->interval_ms = cluster_sync_interval_ms();
}

/* Right after a connecting, the count may lack machines that have yet to return. */
static bool send_laggards(struct blocking_call *call)
{
    struct buffer words[3] = {0};

    call->wait_ms = leases_settling_ms();
    certificate_key("readers", NULL, &words[0]);
    buffer_append_number(&words[1], (uint64_t)call->told_ms);
    buffer_append_number(&words[2], certificate_lease_ms());
    return script_call((struct script){laggards_script, 1, COUNT_OF(words), words}, on_reply, call);
}

static void release_here(void *lease)
{
    lease_release(lease);
}

/* The helper's side. */

static void wipe_texts(void *resource)
{
    for (struct slice *text = resource, *end = text + MOST_TEXTS; text < end; text++) {
        if (text->data)
            explicit_bzero((char *)text->data, text->length);
        free((char *)text->data);
    }
}

/* Whether the store has answered. */
static bool run(struct blocking_call *call)
{
    struct arena *arena = call->issuance->arena;
    struct slice *texts = arena_defer(arena, wipe_texts, ARENA_ARRAY(arena, struct slice, MOST_TEXTS));

    call->start.deliver = start;
    sem_init(&call->done, false, 0);
    loop_post(control_loop, &call->start);
    while (sem_wait(&call->done) != 0)
        continue;
    sem_destroy(&call->done);
    memcpy(texts, call->texts, sizeof call->texts);
    /* Files that only seem to be missing would cost an order. */
    if (call->lacked_memory)
        arena_give_up(arena);
    return call->is_answered;
}

static void release(void *lease)
{
    loop_call(control_loop, release_here, lease);
}

static struct shared_reading read_files(struct issuance *issuance, const struct shared_files *own, bool lease)
{
    struct blocking_call call = {
        .issuance = issuance, .send = send_read, .take = take_read, .files = own, .access = SHARED_AWAY};

    if (lease) {
        call.lease = arena_defer(issuance->arena, release, ARENA_NEW(issuance->arena, struct lease));
        call.lease->domain = issuance_domain(issuance);
    }

    bool has_files = run(&call);
    return (struct shared_reading){call.access,
                                   has_files,
                                   call.wait_ms,
                                   call.number ? own->pem : call.texts[TEXT_PEM],
                                   call.texts[TEXT_RECORD],
                                   call.texts[TEXT_TAG]};
}

static enum shared_outcome write_files(struct issuance *issuance, const struct shared_files *files,
                                       struct slice *tag, bool announce)
{
    struct blocking_call call = {.issuance = issuance,
                                 .send = send_write,
                                 .take = take_write,
                                 .files = files,
                                 .tag = *tag,
                                 .announces = announce};

    if (!run(&call))
        return SHARED_UNREACHED;
    if (!call.number)
        return SHARED_OUTRUN;
    *tag = call.texts[TEXT_TAG];
    return SHARED_WRITTEN;
}

static const char *agree_on_account(struct issuance *issuance, const char *directory, const char *offer)
{
    const struct blocking_call blank = {.issuance = issuance,
                                        .send = send_account,
                                        .take = take_account,
                                        .directory = directory,
                                        .offer = offer};
    struct blocking_call call = blank;

    if (run(&call) && call.was_damaged) {
        call = blank;
        run(&call);
    }
    return call.texts[TEXT_PEM].data ? call.texts[TEXT_PEM].data : offer;
}

/* A failed challenge costs an order and a long wait, so the store is given as much time as for a lease. */
static void publish_proof(struct issuance *issuance, enum challenge_kind kind, const char *key_authorization)
{
    struct blocking_call told = {.issuance = issuance,
                                 .send = send_proof,
                                 .take = take_proof,
                                 .key_authorization = key_authorization,
                                 .kind = kind};

    for (; !run(&told); told.wait_ms = 0)
        if (!told.wait_ms || !issuance_sleep(PROOF_RETRY_MS))
            return;
    clock_update();
    for (uint64_t due_ms = clock_now_ms() + told.wait_ms; clock_now_ms() < due_ms; clock_update()) {
        struct blocking_call count = {.issuance = issuance, .send = send_laggards, .told_ms = told.number};
        if (!issuance_sleep(told.interval_ms / 2 + 1) || (run(&count) && !count.number && !count.wait_ms))
            return;
    }
    log_folded(LEVEL_WARN, "certificate %s: not every machine has confirmed that it can answer the challenge",
               issuance->name);
}

static void withdraw_proof(struct issuance *issuance, const char *key_authorization)
{
    run(&(struct blocking_call){
        .issuance = issuance, .send = send_proof, .key_authorization = key_authorization});
}

const struct sharing calls_sharing = {read_files, write_files, agree_on_account, publish_proof,
                                      withdraw_proof};

void calls_start(void)
{
    control_loop = loop_current();
}

bool calls_take_doubt(void)
{
    bool had_doubts = doubts;

    doubts = false;
    return had_doubts;
}
