/*
 * Automatic certificates in a cluster. Each machine's state folder is the truth for that machine, and the
 * store holds the best that any has: see certificates/replica.c for how two copies are reconciled.
 *
 *     certificate_calls.c     a name's files, and accounts
 *     certificate_leases.c    who orders
 *     certificate_news.c      changes and challenges, in one stream, which is all that a tick reads
 *
 * What the news cannot tell is found by a survey, which compares the tag of each name with the store's: after
 * a connecting, for names that are new here, and a while after any doubt. Where the store lacks a
 * certificate, the first machine to notice leaves a promise, a hash with only the tag PROMISED that lasts for
 * twelve leases. So one machine puts it back, and a machine that has never had it does not order meanwhile.
 */
#include "cluster/certificates.h"

#include <stdio.h>
#include <stdlib.h>

#include "certificates/cluster_hooks.h"
#include "certificates/name.h"
#include "cluster/certificate_calls.h"
#include "cluster/certificate_leases.h"
#include "cluster/certificate_news.h"
#include "loop/clock.h"

enum { BATCH = 128, LEASES_TO_RESURVEY = LEASES_IN_A_PROMISE / 2 };

/* For each name; these are also the script's answers. */
enum finding { FINDING_SAME, FINDING_DIFFERENT, FINDING_PROMISED, FINDING_MISSING };

/*
 * Keys: files. Arguments: for each a tag, after a digit that is 1 with a certificate; the promise's length.
 * A key of another type only differs, so that it does not keep the rest of the batch from being compared.
 */
static const char survey_script[] =
    "local found={} for i,key in ipairs(KEYS) do "
    "local tag=redis.pcall('HGET',key,'tag') "
    "found[i]=tag=='" PROMISED "' and 2 or (tag or '')==ARGV[i]:sub(2) and 0 or 1 "
    "if (not tag or found[i]==2) and ARGV[i]:sub(1,1)=='1' then "
    "found[i]=tag and 2 or 3 "
    "redis.call('HSET',key,'tag','" PROMISED "') redis.call('PEXPIRE',key,ARGV[#ARGV]) end end "
    "return found";

struct batch {
    size_t count;
    char names[BATCH][NAME_BYTES];
};

static struct {
    bool is_surveying;
    bool trusts_promises;
    uint64_t resurvey_ms; /* or 0 */
} state;

static void doubt(void)
{
    if (!state.resurvey_ms)
        state.resurvey_ms = clock_now_ms() + LEASES_TO_RESURVEY * certificate_lease_ms();
}

static void survey_batch(void);

static void on_surveyed(void *context, const struct reply *reply)
{
    struct batch *batch = context;
    bool is_answered = reply && reply->count == batch->count;

    state.is_surveying = false;
    for (size_t i = 0; is_answered && i < batch->count; i++) {
        int64_t finding = FINDING_DIFFERENT;
        reply_number(reply_item(reply, i), &finding);
        /* The next survey prolongs the promises that are still open, and helps to keep them. */
        if (finding == FINDING_PROMISED || finding == FINDING_MISSING)
            doubt();
        if (finding != FINDING_SAME && !(finding == FINDING_PROMISED && state.trusts_promises))
            certificates_notice(batch->names[i], NULL);
    }
    free(batch);
    if (is_answered)
        survey_batch();
    else if (cluster_is_configured())
        doubt();
}

static bool send_batch(struct batch *batch, const struct files_version *versions)
{
    struct buffer words[2 * BATCH + 1] = {0}, *tags = words + batch->count;

    for (size_t i = 0; i < batch->count; i++) {
        certificate_files_key(batch->names[i], certificates_settings(), &words[i]);
        buffer_append_byte(&tags[i], versions[i].certificate ? '1' : '0');
        if (versions[i].certificate || versions[i].revision)
            certificate_tag(batch->names[i], versions[i], &tags[i]);
    }
    buffer_append_number(&tags[batch->count], LEASES_IN_A_PROMISE * certificate_lease_ms());
    return script_call((struct script){survey_script, batch->count, 2 * batch->count + 1, words}, on_surveyed,
                       batch);
}

static void survey_batch(void)
{
    struct files_version versions[BATCH];
    const char *name = certificates_next_to_compare(&versions[0]);
    struct batch *batch = name ? calloc(1, sizeof *batch) : NULL;

    if (!name)
        return;
    while (batch && name) {
        snprintf(batch->names[batch->count++], NAME_BYTES, "%s", name);
        name = batch->count < BATCH ? certificates_next_to_compare(&versions[batch->count]) : NULL;
    }
    if ((state.is_surveying = batch && send_batch(batch, versions)))
        return;
    free(batch);
    doubt();
}

static void survey_all(bool trusts_promises)
{
    state.trusts_promises = trusts_promises;
    state.resurvey_ms = 0;
    certificates_compare_all();
}

void cluster_start_certificates(void)
{
    calls_start();
}

static void reset(void)
{
    leases_reset();
    certificates_share(cluster_is_configured() ? &calls_sharing : NULL);
}

static void connected(void)
{
    leases_connected();
    news_rewind();
    survey_all(true);
}

static void tick(void)
{
    leases_tick();
    if (!certificates_settings())
        return;
    news_tick();
    if (news_take_doubt())
        doubt();
    if (calls_take_doubt())
        doubt();
    if (state.resurvey_ms && clock_now_ms() >= state.resurvey_ms)
        survey_all(false);
    if (!state.is_surveying)
        survey_batch();
}

CLUSTER_SERVICE(certificates_service, .reset = reset, .connected = connected, .tick = tick)
