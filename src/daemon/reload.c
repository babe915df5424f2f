#include "daemon/reload.h"

#include <signal.h>

#include "base/log.h"
#include "daemon/changes.h"
#include "daemon/systemd.h"
#include "daemon/ticket_rotation.h"
#include "listener/listen_socket.h"
#include "loop/thread_pool.h"
#include "process/logs.h"

static THREAD_POOL(loaders, "config", 1, 1);

/* The job's members belong to the helper thread while it is busy. */
static struct {
    const struct source *source;
    struct generation *current;
    bool serving, suspended, busy, reload_wanted, reopen_wanted;
    uint64_t counts[2]; /* by success */
    bool last_failed;

    struct job job;
    bool reloading; /* and not only reopening logs */
    struct generation *next;
    struct logs logs;
    struct report report;
    struct buffer changes;
} state;

/* Those who wait for the next reload, and for the one under way. */
static struct list queued = {&queued, &queued}, heard = {&heard, &heard};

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

/* Binding and dropping privileges are the last things that can fail. False leaves `next` and `logs` with the
 * caller. */
static bool commit(struct generation *next, struct logs logs, struct report *report)
{
    struct generation *old = state.current;

    if (report->errors || !listen_sockets_prepare(next, old, report))
        return false;
    if (!old && handover_channel() < 0 && !account_assume(next, report)) {
        listen_sockets_undo(next);
        return false;
    }
    logs_commit(logs, next->config->log);
    generation_publish(next);
    runtime_config_commit(next->runtime, old ? old->runtime : NULL);
    ticket_rotation_schedule(next->config->global->tls_ticket_lifetime_ms);
    workers_open_listeners(next);
    listen_sockets_commit(next, old);
    state.current = next;
    if (old) {
        workers_close_listeners(old, next);
        listen_sockets_retire(old, next);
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
    if (state.next)
        changes_describe(&state.changes, state.current->config, state.next->config);
}

static void announce(bool succeeded)
{
    struct slice last_line =
        succeeded ? SLICE("reloaded\n") : SLICE("reload failed; the previous config is still being served\n");
    struct buffer *text = &state.report.text;

    state.counts[succeeded]++;
    state.last_failed = !succeeded;
    if (succeeded) {
        log_lines(LEVEL_INFO, buffer_slice(&state.changes));
        buffer_append(text, buffer_slice(&state.changes));
    }
    log_lines(succeeded ? LEVEL_INFO : LEVEL_ERROR, last_line);
    buffer_append(text, last_line);
    systemd_notify_ready(succeeded ? "Serving" : "Serving the previous config; the last reload failed");
    command_waiters_answer(&heard, succeeded ? COMMAND_DONE : COMMAND_FAILED, buffer_slice(text));
}

static void submit_if_wanted(void);

static void conclude(struct message *message)
{
    bool succeeded = state.next && state.serving && commit(state.next, state.logs, &state.report);

    (void)message;
    state.busy = false;
    if (!state.next) {
        logs_commit(state.logs, state.current->config->log);
    } else if (!succeeded) {
        state.reopen_wanted = true;
        logs_close(state.logs);
        generation_free(state.next);
    }
    report_log(&state.report);
    if (state.reloading)
        announce(succeeded);
    report_free(&state.report);
    buffer_clear(&state.changes);
    submit_if_wanted();
}

static void submit_if_wanted(void)
{
    if (state.busy || state.suspended || !state.serving || (!state.reload_wanted && !state.reopen_wanted))
        return;
    state.reloading = state.reload_wanted;
    state.reload_wanted = state.reopen_wanted = false;
    list_splice(&heard, &queued);
    if (state.reloading)
        systemd_notify_reloading();
    state.job = (struct job){.done.deliver = conclude, .work = prepare};
    state.busy = thread_pool_submit(&loaders, &state.job);
    if (state.busy)
        return;
    report_error(&state.report, (struct origin){0},
                 "no thread could be started to read the config or open logs");
    report_log(&state.report);
    if (state.reloading)
        announce(false);
    report_free(&state.report);
}

void reload_request(struct command_waiter *command_waiter)
{
    if (command_waiter)
        list_append(&queued, &command_waiter->link);
    state.reload_wanted = true;
    submit_if_wanted();
}

void reload_suspend(void)
{
    state.suspended = true;
}

void reload_resume(void)
{
    state.suspended = false;
    submit_if_wanted();
}

void reload_forward(pid_t successor)
{
    if (state.reload_wanted || state.reopen_wanted)
        kill(successor, state.reload_wanted ? SIGHUP : SIGUSR1);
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
        report_log(report);
        return true;
    }
    logs_close(logs);
    generation_free(first);
    return false;
}

void reload_end_serving(void)
{
    state.serving = false;
    command_waiters_answer(&queued, COMMAND_ASK_AGAIN, SLICE(""));
    listen_sockets_commit(NULL, state.current);
    workers_close_listeners(state.current, NULL);
    listen_sockets_retire(state.current, NULL);
}

void reload_finish(void)
{
    ticket_rotation_stop();
    runtime_config_commit(NULL, state.current->runtime);
    generation_retire(state.current);
}
