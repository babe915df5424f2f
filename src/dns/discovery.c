/*
 * A discovery goes round these states, and only the last runs its timer:
 *
 *     asking for the name     One lookup, of addresses or of SRV records.
 *     asking for the targets  After SRV records: a lookup for each target, a few at a time.
 *     drafting                In one go, the results and the old answer become a new one (draft.h).
 *     pausing                 For the TTL or refresh_ms, whichever is less. After a failure it is no longer
 *                             than a backoff that doubles. It is a second after a first denial, and while
 *                             the name is withdrawn, since requests fail until its return is seen.
 */
#include "dns/discovery.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"
#include "dns/channel.h"
#include "dns/draft.h"
#include "dns/resolver.h"
#include "dns/search_list.h"
#include "loop/timer.h"

enum {
    MOST_PENDING_TARGETS = 32, /* more answers at once could overflow the socket's buffer */
    MOST_LOGGED_ADDRESSES = 8,
    LEAST_TTL_MS = 1000,
    LEAST_REFRESH_MS = 10,
    SOON_MS = 1000,
    FIRST_BACKOFF_MS = 500,
    LAST_BACKOFF_MS = 8000,
};

struct discovery {
    struct list link;
    struct discovery_options options;
    struct task task;
    struct timer refresh; /* stopped while a round is due or under way */
    struct round round;
    uint64_t ended_ms, valid_ms, backoff_ms;
    uint64_t known_as; /* the full name that last had records */
    const char *logged_why, *logged_effect;
    const char *host; /* the name without a final dot; it follows `name` */
    bool looked_up, ever_found;
    struct discovered *answer; /* followed by its hosts */
    size_t count;
    char name[];
};

static const char out_of_memory[] = "memory ran out";
static struct list discoveries = {&discoveries, &discoveries};

static void round_clear(struct round *round)
{
    for (size_t i = 0; i < round->target_count; i++)
        lookup_release(round->targets[i]);
    free(round->targets);
    lookup_release(round->name);
    *round = (struct round){0};
}

/* The final dot keeps search domains off a target. A single label is of no use without them. */
static struct lookup *find_target(const struct service *service, struct task *task)
{
    char name[1024];

    snprintf(name, sizeof name, "%s%s", service->target, strchr(service->target, '.') ? "." : "");
    return resolver_find_addresses(name, service->port, 0, task);
}

enum progress { ROUND_WAITING, ROUND_DONE, ROUND_NO_MEMORY };

static enum progress advance_targets(struct round *round, struct task *task)
{
    size_t wanted = LESSER(round->name->records.count, MOST_ADDRESSES), pending = 0;

    if (!round->targets && !(round->targets = calloc(wanted, sizeof *round->targets)))
        return ROUND_NO_MEMORY;
    for (size_t i = 0; i < wanted && pending < MOST_PENDING_TARGETS; i++) {
        if (!round->targets[i] && !(round->targets[i] = find_target(&round->name->records.services[i], task)))
            return ROUND_NO_MEMORY;
        round->target_count = GREATER(round->target_count, i + 1);
        pending += round->targets[i]->state == LOOKUP_PENDING;
    }
    return pending ? ROUND_WAITING : ROUND_DONE;
}

static enum progress round_advance(struct round *round, const struct discovery_options *options,
                                   uint64_t known_as, struct task *task)
{
    if (!round->name)
        round->name = options->srv ? resolver_find_services(options->name, known_as, task)
                                   : resolver_find_addresses(options->name, options->port, known_as, task);
    if (!round->name)
        return ROUND_NO_MEMORY;
    if (round->name->state == LOOKUP_PENDING)
        return ROUND_WAITING;
    return options->srv && round->name->state == LOOKUP_FOUND ? advance_targets(round, task) : ROUND_DONE;
}

static struct draft_source source_of(const struct discovery *discovery)
{
    return (struct draft_source){.round = &discovery->round,
                                 .srv = discovery->options.srv,
                                 .host = discovery->host,
                                 .port = discovery->options.port,
                                 .old = discovery->answer,
                                 .old_count = discovery->count};
}

static bool adopt(struct discovery *discovery, const struct draft *draft)
{
    size_t size = draft->count * sizeof *draft->entries;

    for (size_t i = 0; i < draft->count; i++)
        size += strlen(draft->entries[i].host) + 1;
    struct discovered *answer = malloc(GREATER(size, 1));
    if (!answer)
        return false;
    char *hosts = (char *)(answer + draft->count);
    for (size_t i = 0; i < draft->count; i++) {
        answer[i] = draft->entries[i];
        answer[i].host = hosts;
        hosts = stpcpy(hosts, draft->entries[i].host) + 1;
    }
    free(discovery->answer);
    discovery->answer = answer;
    discovery->count = draft->count;
    discovery->ever_found |= draft->count > 0;
    return true;
}

static void log_answer(const struct discovery *discovery, bool cut)
{
    struct buffer text = {0};

    for (size_t i = 0; i < LESSER(discovery->count, MOST_LOGGED_ADDRESSES); i++)
        buffer_printf(&text, "%s%s%s", i ? ", " : "", address_format(&discovery->answer[i].address).text,
                      discovery->answer[i].backup ? " (backup)" : "");
    if (discovery->count > MOST_LOGGED_ADDRESSES)
        buffer_printf(&text, " and %zu more", discovery->count - MOST_LOGGED_ADDRESSES);
    log_write(LEVEL_INFO, "%s resolves to %s", discovery->name, buffer_string(&text));
    buffer_clear(&text);
    if (cut)
        log_write(LEVEL_WARN, "%s has more than %d addresses; the rest are not used", discovery->name,
                  MOST_ADDRESSES);
}

static const char *effect_of_failure(const struct discovery *discovery, const struct draft *draft)
{
    if (discovery->count)
        return draft->kept ? "keeping the last good answer" : "using the other targets";
    return discovery->ever_found ? "its addresses are withdrawn" : "it has no address yet";
}

static void log_outcome(struct discovery *discovery, const struct draft *draft, bool changed)
{
    const char *effect = effect_of_failure(discovery, draft);

    if (discovery->count && (changed || (discovery->logged_why && !draft->why)))
        log_answer(discovery, draft->cut);
    if (draft->why && (draft->why != discovery->logged_why || effect != discovery->logged_effect))
        log_write(discovery->count ? LEVEL_WARN : LEVEL_ERROR,
                  "cannot resolve %s%s: %s; %s; check the name, or `resolver` in [global]",
                  discovery->round.target_count ? "a target of " : "", discovery->name, draft->why, effect);
    discovery->logged_why = draft->why;
    discovery->logged_effect = effect;
}

static void schedule(struct discovery *discovery)
{
    uint64_t keep_ms = LESSER(discovery->valid_ms, GREATER(discovery->options.refresh_ms, LEAST_REFRESH_MS));
    uint64_t age_ms = clock_now_ms() - discovery->ended_ms;

    /* Even the hosts file's answer needs a running timer, which is what marks the pause between rounds. */
    keep_ms = LESSER(keep_ms, (uint64_t)INT32_MAX);
    timer_start(&discovery->refresh, keep_ms - LESSER(age_ms, keep_ms));
}

static void choose_pause(struct discovery *discovery, const struct draft *draft)
{
    bool withdrawn = discovery->ever_found && !discovery->count && !draft->failed;

    discovery->ended_ms = clock_now_ms();
    discovery->valid_ms = GREATER(draft->ttl_ms, LEAST_TTL_MS);
    if (draft->unconfirmed || withdrawn) {
        discovery->valid_ms = CONFIRMATION_MS;
    } else if (draft->why) {
        discovery->valid_ms = LESSER(discovery->valid_ms, discovery->backoff_ms);
        discovery->backoff_ms = LESSER(discovery->backoff_ms * 2, LAST_BACKOFF_MS);
    } else {
        discovery->backoff_ms = FIRST_BACKOFF_MS;
    }
}

static void run(struct task *task)
{
    struct discovery *discovery = CONTAINER_OF(task, struct discovery, task);
    enum progress progress = round_advance(&discovery->round, &discovery->options, discovery->known_as, task);
    struct draft_source source = source_of(discovery);
    struct draft draft = {.ttl_ms = UNLIMITED};

    if (progress == ROUND_WAITING)
        return;

    bool drafted = progress == ROUND_DONE && draft_fill(&draft, &source);
    bool changed = drafted && draft_differs(&draft, &source);
    /* Even the same addresses are adopted, for what has been denied. */
    if (!drafted || !adopt(discovery, &draft)) {
        draft.why = out_of_memory;
        draft.kept = true;
        changed = false;
    }
    if (drafted && discovery->round.name->state == LOOKUP_FOUND)
        discovery->known_as = discovery->round.name->found_as;
    log_outcome(discovery, &draft, changed);
    choose_pause(discovery, &draft);
    free(draft.entries);
    round_clear(&discovery->round);
    /* A lookup that ended at once has woken this task, which would begin the next round. */
    task_cancel(task);
    schedule(discovery);
    if (changed || !discovery->looked_up) {
        discovery->looked_up = true;
        discovery->options.changed(discovery->options.context);
    }
}

static void on_refresh(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct discovery, refresh)->task);
}

struct discovery *discovery_start(const struct discovery_options *options)
{
    size_t name_size = strlen(options->name) + 1;
    struct slice host = name_without_final_dot(slice_from(options->name));
    struct discovery *discovery = calloc(1, sizeof *discovery + name_size + host.length + 1);

    if (!discovery)
        return NULL;
    discovery->options = *options;
    discovery->options.name = memcpy(discovery->name, options->name, name_size);
    discovery->host = memcpy(discovery->name + name_size, host.data, host.length);
    discovery->task.run = run;
    discovery->refresh.expire = on_refresh;
    discovery->backoff_ms = FIRST_BACKOFF_MS;
    list_append(&discoveries, &discovery->link);
    task_wake(&discovery->task);
    return discovery;
}

struct saved_answer discovery_save(const struct discovery *discovery)
{
    return (struct saved_answer){discovery->answer, discovery->count, discovery->known_as};
}

void discovery_inherit(struct discovery *discovery, struct saved_answer saved)
{
    struct draft draft = {.entries = saved.entries, .count = saved.count};

    for (struct discovered *entry = saved.entries; entry < saved.entries + saved.count; entry++) {
        entry->denied_ms = LESSER(entry->denied_ms, clock_now_ms());
        if (!discovery->options.srv) {
            *entry = (struct discovered){entry->address, discovery->host, .denied_ms = entry->denied_ms};
            address_set_port(&entry->address, discovery->options.port);
        }
    }
    draft_sort_and_cut(&draft);
    if (!adopt(discovery, &draft))
        return;
    discovery->known_as = saved.known_as;
    discovery->looked_up = true;
}

void discovery_stop(struct discovery *discovery)
{
    round_clear(&discovery->round);
    task_cancel(&discovery->task);
    timer_stop(&discovery->refresh);
    list_remove(&discovery->link);
    free(discovery->answer);
    free(discovery);
}

void discovery_set_refresh(struct discovery *discovery, uint64_t refresh_ms)
{
    discovery->options.refresh_ms = refresh_ms;
    if (timer_is_running(&discovery->refresh))
        schedule(discovery);
}

void discovery_refresh_soon(struct discovery *discovery)
{
    if (!timer_is_running(&discovery->refresh) || discovery->valid_ms <= SOON_MS)
        return;
    discovery->valid_ms = SOON_MS;
    schedule(discovery);
}

bool discovery_has_looked_up(const struct discovery *discovery)
{
    return discovery->looked_up;
}

const struct discovered *discovery_answer(const struct discovery *discovery, size_t *count)
{
    *count = discovery->count;
    return discovery->answer;
}

void discovery_set_servers(const struct address *servers, size_t count)
{
    if (!channels_set_servers(servers, count))
        return;
    LIST_EACH(link, &discoveries) {
        struct discovery *discovery = CONTAINER_OF(link, struct discovery, link);
        round_clear(&discovery->round);
        timer_stop(&discovery->refresh);
        discovery->backoff_ms = FIRST_BACKOFF_MS;
        task_wake(&discovery->task);
    }
}

void discovery_finish(void)
{
    channels_close();
}
