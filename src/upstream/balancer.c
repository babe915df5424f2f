#include "upstream/balancer.h"

#include "base/hash.h"
#include "loop/thread_index.h"

enum {
    /* least_conn compares this many servers: exact for a few, and as cheap for a thousand. */
    RIVALS = 8,
    FULL_SHARE = 1000,
    FIRST_SHARE = 50,
};

/* One attempt to find a server, under one standard of what will do. */
struct pass {
    const struct upstream *upstream;
    struct lane *lane;
    const struct tried *tried; /* NULL once those will do too */
    bool backups, down_servers;
    bool saw_full;
};

void tried_add(struct tried *tried, const struct server *server)
{
    if (!tried_has(tried, server))
        tried->ids[tried->count++ % TRIED_REMEMBERED] = (uint32_t)server->id;
}

bool tried_has(const struct tried *tried, const struct server *server)
{
    for (size_t i = 0; i < LESSER(tried->count, TRIED_REMEMBERED); i++)
        if (tried->ids[i] == (uint32_t)server->id)
            return true;
    return false;
}

static struct pool *pool_of(const struct member *member)
{
    return &member->server->pools[thread_index()];
}

static bool has_room(const struct pass *pass, const struct member *member)
{
    uint64_t limit = pass->upstream->config->max_connections;

    return limit == UNLIMITED || pool_has_room(pool_of(member)) || member->server->connections < limit;
}

/* A server that is due for a trial is not worth queueing for. */
static bool is_fit(const struct pass *pass, const struct member *member)
{
    const struct health *health = &member->server->health;

    if (pass->tried && tried_has(pass->tried, member->server))
        return false;
    return pass->down_servers || health_is_up(health) ||
           (health_is_up_or_due(health) && has_room(pass, member));
}

static bool will_do(struct pass *pass, const struct member *member)
{
    if (member->server->draining || !is_fit(pass, member))
        return false;
    if (has_room(pass, member))
        return true;
    pass->saw_full = true;
    return false;
}

static unsigned share_of(const struct pass *pass, const struct member *member)
{
    uint64_t ramp_ms = pass->upstream->config->slow_start_ms;
    uint64_t since_ms = ramp_ms == UNLIMITED ? 0 : member->server->health.returned_at_ms;
    uint64_t elapsed_ms = GREATER(clock_now_ms(), since_ms) - since_ms;

    return !since_ms || elapsed_ms >= ramp_ms
               ? FULL_SHARE
               : (unsigned)GREATER(elapsed_ms * FULL_SHARE / ramp_ms, FIRST_SHARE);
}

/* In a slow start a server passes up most of its turns at first, and then fewer and fewer. */
static bool takes_turn(const struct pass *pass, const struct member *member)
{
    unsigned share = share_of(pass, member);
    struct pool *pool = pool_of(member);

    if (share == FULL_SHARE)
        return true;
    pool->ramp_credit += share;
    if (pool->ramp_credit < FULL_SHARE)
        return false;
    pool->ramp_credit -= FULL_SHARE;
    return true;
}

static const struct member *next_in_turn(struct pass *pass, size_t *turn)
{
    const struct roster *roster = pass->lane->roster;
    const struct tier *tier = &roster->tiers[pass->backups];
    const struct member *passed_up = NULL;

    for (size_t left = tier->turn_count; left > 0; left--) {
        if (*turn >= tier->turn_count)
            *turn = 0;
        const struct member *member = &roster->members[tier->turns[(*turn)++].member];
        if (!will_do(pass, member))
            continue;
        if (takes_turn(pass, member))
            return member;
        passed_up = member;
    }
    return passed_up;
}

static bool is_less_loaded(const struct member *a, const struct member *b)
{
    return pool_of(a)->load * b->weight < pool_of(b)->load * a->weight;
}

/* A server that fails fast always looks idle, so it gets its turns but never wins another's. Nor does one
 * that is warming up. */
static const struct member *least_loaded(struct pass *pass, const struct member *best)
{
    const struct roster *roster = pass->lane->roster;
    size_t index = (size_t)(best - roster->members), count = roster->member_count;

    if (count > RIVALS)
        index = hash_mix(pass->lane->requests) % count;
    for (size_t left = LESSER(count, RIVALS); left > 0 && pool_of(best)->load; left--) {
        index = index + 1 < count ? index + 1 : 0;
        const struct member *rival = &roster->members[index];
        if (rival->backup == pass->backups && is_less_loaded(rival, best) && !pool_of(rival)->suspect &&
            health_is_up(&rival->server->health) && share_of(pass, rival) == FULL_SHARE &&
            will_do(pass, rival))
            best = rival;
    }
    return best;
}

static const struct member *on_ring(const struct pass *pass, uint32_t position)
{
    const struct roster *roster = pass->lane->roster;
    const struct tier *tier = &roster->tiers[pass->backups];
    size_t low = 0, high = tier->ring_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tier->ring[middle].position < position)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = 0; i < tier->ring_count; i++) {
        const struct member *member = &roster->members[tier->ring[(low + i) % tier->ring_count].member];
        if (!member->server->draining && is_fit(pass, member))
            return member;
    }
    return NULL;
}

/* False if the key is empty. */
static bool hash_request(const struct upstream *upstream, const struct request *request, uint32_t *position)
{
    struct buffer key = {0};

    template_render(upstream->hash_key, request, buffer_append, &key);
    *position = (uint32_t)hash_bytes(buffer_slice(&key), 0);

    bool found = buffer_length(&key) > 0;
    buffer_clear(&key);
    return found;
}

static struct choice settle_on(const struct pass *pass, const struct member *member)
{
    struct choice choice = {.member = member,
                            .full = !member && pass->saw_full,
                            .need = {0, pass->backups, pass->down_servers, pass->tried}};

    if (member && !health_is_up(&member->server->health))
        choice.visit = pass->down_servers ? VISIT_DESPERATE : VISIT_TRIAL;
    return choice;
}

/* A request that belongs on one server waits for that one. */
static struct choice insist_on(const struct pass *pass, const struct member *member)
{
    if (!member || has_room(pass, member))
        return settle_on(pass, member);
    return (struct choice){.full = true, .need = {member->server->id, true, pass->down_servers, NULL}};
}

static bool any_is_fit(const struct pass *pass)
{
    const struct roster *roster = pass->lane->roster;

    for (const struct member *member = roster->members; member < roster->members + roster->member_count;
         member++)
        if (member->backup == pass->backups && !member->server->draining && is_fit(pass, member))
            return true;
    return false;
}

static struct choice run_pass(struct pass *pass, const struct request *request)
{
    size_t *turn = &pass->lane->turns[pass->backups];
    const struct member *member;
    uint32_t position;

    switch (pass->upstream->balance) {
    case BALANCE_LEAST_CONN:
        member = next_in_turn(pass, turn);
        return settle_on(pass, member ? least_loaded(pass, member) : NULL);
    case BALANCE_FIRST: return settle_on(pass, next_in_turn(pass, &(size_t){0}));
    case BALANCE_HASH:
        /* The ring is long, and not to be walked round in vain. During a reload there may be none. */
        if (pass->lane->roster->tiers[pass->backups].ring && any_is_fit(pass) &&
            hash_request(pass->upstream, request, &position))
            return insist_on(pass, on_ring(pass, position));
        break;
    case BALANCE_ROUND_ROBIN: break;
    }
    return settle_on(pass, next_in_turn(pass, turn));
}

static const struct member *stuck_to(const struct pass *pass, const struct request *request)
{
    struct slice token =
        head_get_cookie(request->head, slice_from(pass->upstream->config->sticky_cookie->text));
    const struct member *member = table_get(&pass->lane->roster->by_token, token);

    return member && is_fit(pass, member) ? member : NULL;
}

struct choice balancer_choose(const struct upstream *upstream, const struct request *request,
                              const struct tried *tried, bool desperate)
{
    static const struct {
        bool backups, down_servers, tried_servers;
    } standards[] = {
        {false, false, false}, {true, false, false}, {false, true, false}, {true, true, false},
        {false, false, true},  {true, false, true},  {false, true, true},  {true, true, true},
    };
    struct pass pass = {.upstream = upstream, .lane = cluster_lane(upstream->cluster), .tried = tried};
    struct choice choice = {0};

    if (!pass.lane->roster)
        return choice;
    if (upstream->config->sticky_cookie)
        choice = insist_on(&pass, stuck_to(&pass, request));
    for (size_t i = 0; i < COUNT_OF(standards) && !choice.member && !choice.full; i++) {
        pass.backups = standards[i].backups;
        pass.down_servers = standards[i].down_servers;
        pass.tried = standards[i].tried_servers ? NULL : tried;
        if (desperate || !pass.down_servers)
            choice = run_pass(&pass, request);
    }
    return choice;
}
