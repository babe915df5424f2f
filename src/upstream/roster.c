#include "upstream/roster.h"

#include <stdlib.h>

#include "base/hash.h"
#include "dns/discovery.h"
#include "upstream/cluster.h"

/* Weights are scaled down where a rotation or a ring would otherwise outgrow these. */
enum { MOST_TURNS = 16 * 1024, MOST_RING_POINTS = 256 * 1024, RING_POINTS_PER_WEIGHT = 256 };

struct builder {
    struct roster *roster;
    const struct upstream *upstream;
    struct discovery *const *discoveries;
    const struct roster *previous;
};

const struct member *roster_find(const struct roster *roster, const char *label)
{
    return roster ? table_get(&roster->by_label, slice_from(label)) : NULL;
}

void roster_token(const struct upstream *upstream, const struct server *server, char token[16])
{
    uint64_t hash = hash_keyed(slice_from(server->label), upstream->sticky_key);

    for (size_t i = 0; i < 16; i++, hash >>= 4)
        token[i] = "0123456789abcdef"[hash & 15];
}

static void release_server(void *server)
{
    server_release(server);
}

static struct slice without_final_dot(const char *name)
{
    struct slice text = slice_from(name);

    return slice_take(text, text.length - (text.length && slice_end(text)[-1] == '.'));
}

/* _http._tcp.example.com is a service of example.com. */
static struct slice domain_of_service(struct slice name)
{
    while (name.length && name.data[0] == '_' && slice_find(name, '.'))
        slice_cut(&name, '.');
    return name;
}

static bool lies_within(struct slice name, struct slice domain)
{
    return name.length > domain.length && name.data[name.length - domain.length - 1] == '.' &&
           slice_equal_nocase(slice_skip(name, name.length - domain.length), domain);
}

/* Anybody on the path can forge an SRV record, so its target counts only inside the configured domain. */
static struct slice name_to_verify(const struct upstream_config *config, const struct server_line *line,
                                   const struct discovered *found)
{
    struct slice name = without_final_dot(found->host);
    struct slice domain = domain_of_service(without_final_dot(line->endpoint.host));

    if (config->tls_server_name)
        return slice_from(config->tls_server_name->text);
    return !line->srv || lies_within(name, domain) ? name : domain;
}

/* A server is found again only if it is spoken to in the same way, since it brings its connections along. */
static struct server *hold_server(const struct builder *builder, const struct server_line *line,
                                  const struct discovered *found, const char *label)
{
    const struct upstream *upstream = builder->upstream;
    const struct upstream_config *config = upstream->config;
    const struct member *old = roster_find(builder->previous, label);
    struct way way = {line->endpoint.https ? upstream->tls : NULL, config->protocol == PROTOCOL_HTTP2,
                      config->proxy_protocol};
    const char *tls_name = arena_copy(&builder->roster->arena, name_to_verify(config, line, found));

    if (old && old->server->way.tls == way.tls && old->server->way.http2 == way.http2 &&
        old->server->way.proxy_protocol == way.proxy_protocol &&
        (!way.tls || strcmp(old->server->tls_name, tls_name) == 0))
        return server_hold(old->server);
    return server_create(upstream_name(upstream), upstream->cluster->queue, &found->address, found->host, way,
                         tls_name);
}

static void add_member(const struct builder *builder, const struct server_line *line,
                       const struct discovered *found, bool paired)
{
    struct roster *roster = builder->roster;
    const struct upstream *upstream = builder->upstream;
    struct address_text label = address_format(&found->address);

    if (roster_find(roster, label.text))
        return;

    struct server *server = hold_server(builder, line, found, label.text);
    struct member *member = &roster->members[roster->member_count++];
    *member = (struct member){
        .server = arena_defer(&roster->arena, release_server, server),
        .weight = line->weight ? line->weight : GREATER(found->weight, 1U),
        .backup = line->backup || found->backup,
        .drain = line->drain,
        .named = server_line_is_name(line),
        .paired = paired && !line->srv,
    };
    table_put(&roster->by_label, &roster->arena, slice_from(member->server->label), member);
    if (upstream->config->sticky_cookie) {
        roster_token(upstream, member->server, member->token);
        table_put(&roster->by_token, &roster->arena, (struct slice){member->token, sizeof member->token},
                  member);
    }
}

static void add_members(const struct builder *builder)
{
    struct roster *roster = builder->roster;
    const struct upstream *upstream = builder->upstream;
    size_t total = upstream->line_count, count;

    for (size_t i = 0; i < upstream->line_count; i++) {
        if (builder->discoveries[i]) {
            discovery_answer(builder->discoveries[i], &count);
            total += count;
            roster->settled &= discovery_is_settled(builder->discoveries[i]);
        }
    }
    roster->members = ARENA_ARRAY(&roster->arena, struct member, total);
    for (size_t i = 0; i < upstream->line_count; i++) {
        const struct server_line *line = &upstream->lines[i];
        struct discovered written = {.address = line->endpoint.address, .host = line->endpoint.host};
        const struct discovered *found = &written;
        count = !server_line_is_name(line);
        if (builder->discoveries[i])
            found = discovery_answer(builder->discoveries[i], &count);
        for (size_t j = 0; j < count; j++)
            add_member(builder, line, &found[j], count > 1);
    }
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;

    return a->position != b->position ? (a->position > b->position) - (a->position < b->position)
                                      : (a->member > b->member) - (a->member < b->member);
}

static uint32_t evenly_spread(const struct member *member, uint64_t index, uint64_t count)
{
    (void)member;
    return (uint32_t)((2 * index + 1) * (UINT32_MAX / 2) / count);
}

/* It depends on the server alone, so the others' keys stay where they are when one comes or goes. */
static uint32_t scattered(const struct member *member, uint64_t index, uint64_t count)
{
    (void)count;
    return (uint32_t)hash_mix(member->server->id + index);
}

/* Gives each member of a tier weight * times / over points, and at least one. */
static struct point *lay_out(struct roster *roster, bool backup, uint64_t times, uint64_t over,
                             uint32_t (*place)(const struct member *, uint64_t, uint64_t), size_t *count)
{
    size_t total = 0;

    for (const struct member *member = roster->members; member < roster->members + roster->member_count;
         member++)
        total += member->backup == backup ? GREATER(member->weight * times / over, 1) : 0;

    struct point *points = ARENA_ARRAY(&roster->arena, struct point, total);
    for (uint32_t i = 0; i < roster->member_count; i++) {
        const struct member *member = &roster->members[i];
        uint64_t share = member->backup == backup ? GREATER(member->weight * times / over, 1) : 0;
        for (uint64_t index = 0; index < share; index++)
            points[(*count)++] = (struct point){place(member, index, share), i};
    }
    qsort(points, total, sizeof *points, compare_points);
    return points;
}

static void build_tier(struct roster *roster, bool backup, enum balance balance)
{
    struct tier *tier = &roster->tiers[backup];
    uint64_t weight = 0, times = RING_POINTS_PER_WEIGHT, over = 1;

    for (size_t i = 0; i < roster->member_count; i++)
        weight += roster->members[i].backup == backup ? roster->members[i].weight : 0;
    if (!weight)
        return;
    tier->turns = lay_out(roster, backup, balance != BALANCE_FIRST, (weight + MOST_TURNS - 1) / MOST_TURNS,
                          evenly_spread, &tier->turn_count);
    while (weight * times / over > MOST_RING_POINTS)
        over *= 4;
    if (balance == BALANCE_HASH)
        tier->ring = lay_out(roster, backup, times, over, scattered, &tier->ring_count);
}

static void build(void *context)
{
    const struct builder *builder = context;

    add_members(builder);
    build_tier(builder->roster, false, builder->upstream->balance);
    build_tier(builder->roster, true, builder->upstream->balance);
}

struct roster *roster_build(const struct upstream *upstream, struct discovery *const *discoveries,
                            const struct roster *previous)
{
    struct roster *roster = calloc(1, sizeof *roster);

    if (!roster)
        return NULL;
    roster->holders = 1;
    roster->settled = true;
    if (arena_try(&roster->arena, build, &(struct builder){roster, upstream, discoveries, previous}))
        return roster;
    roster_release(roster);
    return NULL;
}

struct roster *roster_hold(struct roster *roster)
{
    if (roster)
        roster->holders++;
    return roster;
}

void roster_release(struct roster *roster)
{
    if (!roster || --roster->holders > 0)
        return;
    arena_free(&roster->arena);
    free(roster);
}
