#include "daemon/generation.h"

#include <stdlib.h>

#include "config/load.h"
#include "listener/handshake.h"
#include "loop/thread_index.h"
#include "process/account.h"
#include "process/logs.h"
#include "process/machine.h"
#include "process/restart_only.h"

enum { MOST_ADDRESSES_OF_NAME = 8 };

struct generation_ref {
    struct config_ref ref;
    struct generation *generation;
};

struct loading {
    struct generation *generation;
    const struct source *source;
    const struct generation *previous;
    struct report *report;
};

static const struct listener_config admin_listener = {
    .section.name = "admin", .socket_mode = 0660, .backlog = 128, .tcp_keepalive_ms = UNLIMITED};

static void add_address(struct generation *generation, const struct listener_address *entry,
                        struct report *report)
{
    for (size_t i = 0; i < generation->address_count; i++) {
        const struct listener_address *other = &generation->addresses[i];
        if (address_overlaps(&other->address, &entry->address)) {
            report_error(report, entry->origin,
                         "\"%s\" is taken by %s of listener \"%s\" at line %u; choose another port",
                         address_format(&entry->address).text, address_format(&other->address).text,
                         other->config->section.name, other->origin.line);
            return;
        }
    }
    generation->addresses[generation->address_count++] = *entry;
}

static void add_addresses(struct generation *generation, const struct listener_config *listener,
                          const struct setting *bind, struct report *report)
{
    struct address addresses[MOST_ADDRESSES_OF_NAME];
    struct endpoint endpoint;
    const char *why = endpoint_parse(&endpoint, slice_from(bind->text), ENDPOINT_BIND,
                                     setting_folder(&generation->arena, bind));
    bool admin = listener == &admin_listener;
    const struct terminator *terminator = admin ? NULL : generation->terminators[listener->section.index];

    if (!why && endpoint.https && !terminator)
        why = admin ? "asks for TLS, which [admin] does not have; leave https:// out"
                    : "asks for TLS, which needs a certificate; add tls_cert, or leave https:// out";
    if (why) {
        report_error(report, bind->origin, "\"%s\" %s", bind->text, why);
        return;
    }
    if (admin && slice_to_number(slice_from(bind->text), &(uint64_t){0})) {
        endpoint.address = (struct address){0};
        address_from_host(&endpoint.address, "127.0.0.1", endpoint.port);
    }
    size_t count = endpoint_resolve(&endpoint, addresses, COUNT_OF(addresses), &why);
    if (!count)
        report_error(report, bind->origin, "\"%s\" does not resolve (%s); bind an IP address", endpoint.host,
                     why);
    for (size_t i = 0; i < count; i++)
        add_address(generation,
                    &(struct listener_address){addresses[i], listener, bind->origin, NULL, admin, terminator},
                    report);
}

static void compile_terminators(struct generation *generation, struct report *report)
{
    const struct config *config = generation->config;

    generation->terminators =
        ARENA_ARRAY(&generation->arena, const struct terminator *, config->listener_count);
    for (size_t i = 0; i < config->listener_count; i++)
        generation->terminators[i] =
            handshake_compile(&generation->arena, config, config->listeners[i], report);
}

static void compile_addresses(struct generation *generation, struct report *report)
{
    const struct config *config = generation->config;
    size_t count = setting_count(config->admin->bind);

    for (size_t i = 0; i < config->listener_count; i++)
        count += setting_count(config->listeners[i]->bind);
    generation->addresses =
        ARENA_ARRAY(&generation->arena, struct listener_address, count * MOST_ADDRESSES_OF_NAME);
    for (size_t i = 0; i < config->listener_count; i++)
        SETTING_EACH(bind, config->listeners[i]->bind)
            add_addresses(generation, config->listeners[i], bind, report);
    SETTING_EACH(bind, config->admin->bind)
        add_addresses(generation, &admin_listener, bind, report);
}

static void fix_worker_count(const struct global_config *global, const struct generation *previous,
                             struct report *report)
{
    size_t wanted = machine_worker_count(global);

    if (!previous)
        worker_count = wanted;
    else if (wanted != worker_count)
        report_warning(report, config_origin(&global->section, &global->workers),
                       "\"workers\" cannot change in a reload and stays at %zu; having %zu needs an upgrade",
                       worker_count, wanted);
}

static void release(struct generation *generation)
{
    if (atomic_fetch_sub(&generation->holders, 1) == 1)
        loop_post(generation->home, &generation->unused);
}

static void on_unpinned(struct config_ref *ref)
{
    release(CONTAINER_OF(ref, struct generation_ref, ref)->generation);
}

static void build(void *context)
{
    const struct loading *loading = context;
    const struct source *source = loading->source;
    struct generation *generation = loading->generation;
    struct arena *arena = &generation->arena;
    struct report *report = loading->report;

    generation->config = source->path ? config_load(arena, source->path, report)
                                      : config_from_addresses(arena, source->listen, source->listen_count,
                                                              source->to, source->to_count, report);
    fix_worker_count(generation->config->global, loading->previous, report);
    generation->runtime = runtime_config_compile(
        arena, generation->config, loading->previous ? loading->previous->runtime : NULL, report);
    compile_terminators(generation, report);
    compile_addresses(generation, report);
    account_find(generation->config->global, report);
    restart_only_check(generation->config->global, report);
    logs_check(generation->config->log, report);
    generation->refs = ARENA_ARRAY(arena, struct generation_ref, worker_count);
    for (size_t i = 0; i < worker_count; i++)
        generation->refs[i] =
            (struct generation_ref){{.runtime = generation->runtime, .unpinned = on_unpinned}, generation};
}

struct generation *generation_load(const struct source *source, const struct generation *previous,
                                   struct report *report)
{
    struct generation *generation = calloc(1, sizeof *generation);

    if (!generation ||
        !arena_try(&generation->arena, build, &(struct loading){generation, source, previous, report}))
        report_error(report, (struct origin){source->path, 0},
                     "out of memory; free some, or shorten the file");
    if (!report->errors)
        return generation;
    generation_free(generation);
    return NULL;
}

void generation_free(struct generation *generation)
{
    if (generation)
        arena_free(&generation->arena);
    free(generation);
}

static void on_unused(struct message *message)
{
    generation_free(CONTAINER_OF(message, struct generation, unused));
}

void generation_publish(struct generation *generation)
{
    generation->home = loop_current();
    generation->unused.deliver = on_unused;
    generation->holders = worker_count + 1;
}

void generation_retire(struct generation *generation)
{
    release(generation);
}

struct config_ref *generation_ref(const struct generation *generation, size_t worker)
{
    return &generation->refs[worker].ref;
}

struct listener_address *generation_find_address(const struct generation *generation,
                                                 const struct address *address)
{
    for (size_t i = 0; generation && i < generation->address_count; i++)
        if (address_equal(&generation->addresses[i].address, address))
            return &generation->addresses[i];
    return NULL;
}
