#include "server/reload.h"

#include "base/log.h"
#include "loop/helper.h"
#include "server/logs.h"
#include "server/port.h"

static CREW(loaders, "config", 1, 1);

/* The job's members belong to the helper thread while it is busy. */
static struct {
    const struct source *source;
    struct generation *current;
    bool serving, busy, reload_wanted, reopen_wanted;
    uint64_t counts[2]; /* by success */
    bool last_failed;

    struct job job;
    bool reloading; /* and not only reopening logs */
    struct generation *next;
    struct logs logs;
    struct report report;
} state;

const struct generation *reload_current(void)
{
    return state.current;
}

bool reload_is_busy(void)
{
    return state.busy;
}

uint64_t reload_count(bool succeeded)
{
    return state.counts[succeeded];
}

bool reload_last_succeeded(void)
{
    return !state.last_failed;
}

static void log_report(struct report *report)
{
    for (struct slice rest = buffer_slice(&report->text); rest.length;) {
        struct slice line = slice_cut(&rest, '\n');
        log_write(report->errors ? LEVEL_ERROR : LEVEL_WARN, "%.*s", SLICE_ARGUMENTS(line));
    }
    report_free(report);
}

/* Binding is the last thing that can fail. False leaves `next` and `logs` with the caller. */
static bool commit(struct generation *next, struct logs logs, struct report *report)
{
    struct generation *old = state.current;

    if (report->errors || !ports_prepare(next, old, report))
        return false;
    logs_commit(logs, next->config->log);
    generation_publish(next);
    site_commit(next->site, old ? old->site : NULL);
    workers_open_gates(next);
    ports_commit(next, old);
    state.current = next;
    if (old) {
        workers_close_gates(old, next);
        ports_retire(old, next);
        generation_retire(old);
    }
    return true;
}

/* A bad file must not keep a rotated log from being reopened, so the logs then follow the config being
 * served. */
static void prepare(struct job *job)
{
    (void)job;
    state.next = state.reloading ? generation_load(state.source, state.current, &state.report) : NULL;
    state.logs = logs_open((state.next ? state.next : state.current)->config->log, &state.report);
}

static void conclude_reload(void)
{
    if (state.serving && commit(state.next, state.logs, &state.report)) {
        log_report(&state.report);
        log_write(LEVEL_INFO, "reloaded");
        return;
    }
    state.reopen_wanted = true;
    logs_close(state.logs);
    generation_free(state.next);
    log_report(&state.report);
    log_write(LEVEL_ERROR, "reload failed; the previous config is still being served");
}

static void submit_if_wanted(void);

static void conclude(struct message *message)
{
    const struct generation *before = state.current;

    (void)message;
    state.busy = false;
    if (state.next) {
        conclude_reload();
    } else {
        logs_commit(state.logs, state.current->config->log);
        log_report(&state.report);
        if (state.reloading)
            log_write(LEVEL_ERROR, "reload failed; the previous config is still being served");
    }
    if (state.reloading) {
        state.last_failed = state.current == before;
        state.counts[!state.last_failed]++;
    }
    submit_if_wanted();
}

static void submit_if_wanted(void)
{
    if (state.busy || !state.serving || (!state.reload_wanted && !state.reopen_wanted))
        return;
    state.reloading = state.reload_wanted;
    state.reload_wanted = state.reopen_wanted = false;
    state.job = (struct job){.done.deliver = conclude, .work = prepare};
    state.busy = crew_submit(&loaders, &state.job);
    if (!state.busy)
        log_write(LEVEL_ERROR, "reload failed: no thread could be started for it");
}

void reload_request(void)
{
    state.reload_wanted = true;
    submit_if_wanted();
}

void reload_reopen_logs(void)
{
    state.reopen_wanted = true;
    submit_if_wanted();
}

bool reload_begin_serving(const struct source *source, struct generation *first, struct report *report)
{
    struct logs logs = logs_open(first->config->log, report);

    state.source = source;
    state.serving = commit(first, logs, report);
    if (state.serving) {
        log_report(report);
        return true;
    }
    logs_close(logs);
    generation_free(first);
    return false;
}

void reload_end_serving(void)
{
    state.serving = false;
    ports_commit(NULL, state.current);
    workers_close_gates(state.current, NULL);
    ports_retire(state.current, NULL);
}

void reload_finish(void)
{
    site_commit(NULL, state.current->site);
    generation_retire(state.current);
}
