#include "upstream/cluster.h"

#include <stdlib.h>

#include "base/log.h"
#include "dns/discovery.h"
#include "loop/thread_index.h"
#include "upstream/drain.h"
#include "upstream/probe.h"

enum { RETRY_MS = 1000 };

struct followed_name {
    struct followed_name *next;
    struct discovery *discovery;
    struct server_line line;
    bool wanted;
};

static void on_names_changed(void *context)
{
    struct cluster *cluster = context;

    timer_start(&cluster->rebuild, 0);
}

/* Lives for one rebuild. */
struct following {
    struct arena arena;
    struct cluster *cluster;
    struct table names;
    struct discovery **discoveries; /* by server line */
};

static struct slice key_of(struct arena *arena, const struct server_line *line)
{
    return slice_from(arena_printf(arena, "%d %u %s", line->srv, line->endpoint.port, line->endpoint.host));
}

static struct followed_name *start_following(struct cluster *cluster, const struct server_line *line)
{
    struct discovery_options options = {line->endpoint.host, line->endpoint.port,
                                        line->srv,           cluster->upstream->config->dns_refresh_ms,
                                        on_names_changed,    cluster};
    struct followed_name *name = malloc(sizeof *name);
    struct discovery *discovery = name ? discovery_start(&options) : NULL;

    if (!discovery) {
        free(name);
        return NULL;
    }
    *name = (struct followed_name){cluster->names, discovery, *line, true};
    return cluster->names = name;
}

static struct discovery *follow(struct following *following, const struct server_line *line)
{
    struct slice key = key_of(&following->arena, line);
    struct followed_name *name = table_get(&following->names, key);

    if (name)
        discovery_set_refresh(name->discovery, following->cluster->upstream->config->dns_refresh_ms);
    else if ((name = start_following(following->cluster, line)))
        table_put(&following->names, &following->arena, key, name);
    else
        arena_give_up(&following->arena);
    name->wanted = true;
    return name->discovery;
}

static void follow_all(void *context)
{
    struct following *following = context;
    struct arena *arena = &following->arena;
    const struct upstream *upstream = following->cluster->upstream;

    for (struct followed_name *name = following->cluster->names; name; name = name->next)
        table_put(&following->names, arena, key_of(arena, &name->line), name);
    following->discoveries = ARENA_ARRAY(arena, struct discovery *, upstream->line_count);
    for (size_t i = 0; i < upstream->line_count; i++)
        if (server_line_is_name(&upstream->lines[i]))
            following->discoveries[i] = follow(following, &upstream->lines[i]);
}

/* Stops following the names that were not asked for since the last call. */
static void prune_names(struct cluster *cluster)
{
    for (struct followed_name **place = &cluster->names, *name; (name = *place);) {
        if (name->wanted) {
            name->wanted = false;
            place = &name->next;
            continue;
        }
        *place = name->next;
        discovery_stop(name->discovery);
        free(name);
    }
}

static struct roster *next_roster(struct cluster *cluster)
{
    struct following following = {.cluster = cluster};
    struct roster *roster = NULL;

    if (arena_try(&following.arena, follow_all, &following)) {
        prune_names(cluster);
        roster = roster_build(cluster->upstream, following.discoveries, cluster->roster);
    }
    arena_free(&following.arena);
    return roster;
}

static void retire_missing(const struct roster *old, const struct roster *next)
{
    bool any = false;

    for (size_t i = 0; old && i < old->member_count; i++) {
        struct server *server = old->members[i].server;
        const struct member *successor = roster_find(next, server->label);
        if (successor && successor->server == server)
            continue;
        server->retired = true;
        any = true;
        probe_stop(server);
    }
    if (any)
        workers_review_pools();
}

/* False if a check could not be started. */
static bool enlist(const struct cluster *cluster, const struct roster *roster, const struct roster *old)
{
    bool whole = true;

    for (size_t i = 0; i < roster->member_count; i++) {
        const struct member *member = &roster->members[i];
        struct server *server = member->server;
        server->backup = member->backup;
        server->draining = member->drain || drain_is_marked(server->upstream_name, server->label);
        if (old && old->member_count && !roster_find(old, server->label))
            server->health.returned_at_ms = clock_now_ms();
        whole &= probe_follow(server, cluster->upstream);
    }
    return whole;
}

static void rebuild(struct timer *timer)
{
    struct cluster *cluster = CONTAINER_OF(timer, struct cluster, rebuild);
    struct roster *old = cluster->roster, *roster = next_roster(cluster);

    timer_stop(timer);
    if (!roster || !enlist(cluster, roster, old)) {
        log_folded(LEVEL_ERROR, "upstream %s: out of memory; its servers are not up to date",
                   upstream_name(cluster->upstream));
        timer_start(timer, RETRY_MS);
    }
    if (!roster) {
        /* The checks must not go on reading a config that is about to be freed. */
        for (size_t i = 0; old && i < old->member_count; i++)
            probe_stop(old->members[i].server);
        return;
    }
    pthread_mutex_lock(&cluster->lock);
    cluster->roster = roster;
    pthread_mutex_unlock(&cluster->lock);
    retire_missing(old, roster);
    roster_release(old);
}

void cluster_commit(struct cluster *cluster, const struct upstream *upstream)
{
    cluster->upstream = upstream;
    if (!cluster->home)
        cluster->home = loop_current();
    rebuild(&cluster->rebuild);
}

void cluster_retire(struct cluster *cluster)
{
    cluster->upstream = NULL;
    timer_stop(&cluster->rebuild);
    while (cluster->names)
        prune_names(cluster);
    retire_missing(cluster->roster, NULL);
}

static void on_connect_failed(struct message *message)
{
    for (struct followed_name *name = CONTAINER_OF(message, struct cluster, connect_failed)->names; name;
         name = name->next)
        discovery_hurry(name->discovery);
}

void cluster_doubt_names(struct cluster *cluster)
{
    loop_post(cluster->home, &cluster->connect_failed);
}

struct cluster *cluster_create(void)
{
    size_t size = sizeof(struct cluster) + thread_count() * sizeof(struct lane);
    struct cluster *cluster = aligned_alloc(CACHE_LINE, size);
    struct queue *queue = cluster ? queue_create() : NULL;

    if (!queue) {
        free(cluster);
        return NULL;
    }
    memset(cluster, 0, size);
    pthread_mutex_init(&cluster->lock, NULL);
    cluster->queue = queue;
    cluster->holders = 1;
    cluster->rebuild.expire = rebuild;
    cluster->connect_failed.deliver = on_connect_failed;
    return cluster;
}

struct cluster *cluster_hold(struct cluster *cluster)
{
    cluster->holders++;
    return cluster;
}

void cluster_release(struct cluster *cluster)
{
    if (--cluster->holders > 0)
        return;
    if (cluster->home)
        loop_recall(&cluster->connect_failed);
    for (size_t thread = 0; thread < thread_count(); thread++)
        roster_release(cluster->lanes[thread].roster);
    roster_release(cluster->roster);
    queue_release(cluster->queue);
    free(cluster);
}

struct lane *cluster_lane(struct cluster *cluster)
{
    struct lane *lane = &cluster->lanes[thread_index()];
    struct roster *old = lane->roster;

    if (UNLIKELY(old != atomic_load_explicit(&cluster->roster, memory_order_relaxed))) {
        pthread_mutex_lock(&cluster->lock);
        lane->roster = roster_hold(cluster->roster);
        pthread_mutex_unlock(&cluster->lock);
        roster_release(old);
    }
    return lane;
}
