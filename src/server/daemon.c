#include "server/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "loop/helper.h"
#include "loop/slot.h"
#include "loop/spool.h"
#include "server/intake.h"
#include "server/machine.h"
#include "server/reload.h"
#include "server/worker.h"
#include "upstream/cluster.h"

enum { STOP_POLL_MS = 5 };

static struct {
    struct watcher signals;
    struct task read_signals;
    struct timer stop_poll, stop_deadline;
    bool stopping;
} state;

static void poll_stop(struct timer *timer)
{
    if (clients_count() || reload_is_busy())
        timer_start(timer, STOP_POLL_MS);
    else
        loop_stop();
}

static void cut_clients(struct timer *timer)
{
    timer_stop(timer);
    if (clients_count())
        log_write(LEVEL_WARN, "closing %zu connections that have not finished", clients_count());
    workers_abort_clients();
}

static void stop(void)
{
    if (state.stopping) {
        cut_clients(&state.stop_deadline);
        return;
    }
    state.stopping = true;
    log_write(LEVEL_INFO, "stopping: finishing the requests under way");
    reload_end_serving();
    state.stop_deadline.expire = cut_clients;
    timer_start(&state.stop_deadline, reload_current()->config->global->shutdown_timeout_ms);
    state.stop_poll.expire = poll_stop;
    poll_stop(&state.stop_poll);
}

static void read_signals(struct task *task)
{
    struct signalfd_siginfo info;

    (void)task;
    while (read(watcher_fd(&state.signals), &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGHUP)
            reload_request();
        else if (info.ssi_signo == SIGUSR1)
            reload_reopen_logs();
        else if (info.ssi_signo != SIGUSR2)
            stop();
    }
}

static void on_signal(struct watcher *watcher, int events)
{
    (void)watcher, (void)events;
    task_wake(&state.read_signals);
}

/* Before any thread starts, so that all inherit the mask. */
static int take_over_signals(void)
{
    static const int handled[] = {SIGHUP, SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGQUIT};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&set, handled[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* A socket that became descriptor 1 would be sent the access log. */
static void fill_standard_descriptors(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

static struct loop *start_threads(int signal_fd)
{
    struct loop *loop = signal_fd < 0 ? NULL : loop_create();

    if (!loop || !log_start() || !spool_start() || !workers_start() || !acceptor_start()) {
        fprintf(stderr, "headrace: cannot start %zu workers: %s\n", worker_count, error_text(errno));
        _exit(EXIT_FAILURE);
    }
    thread_slot = worker_count;
    loop_enter(loop);
    upstreams_init_thread();
    state.read_signals.run = read_signals;
    watcher_init(&state.signals, signal_fd, on_signal);
    watcher_set(&state.signals, WATCH_READ);
    return loop;
}

static void stop_threads(struct loop *loop)
{
    crews_stop();
    acceptor_stop();
    workers_stop();
    /* Frees the generations that the workers let go of last. */
    loop_stop();
    loop_run();
    loop_destroy(loop);
    spool_stop();
    log_stop();
}

static void announce(const struct generation *generation)
{
    for (size_t i = 0; i < generation->binding_count; i++) {
        const struct binding *binding = &generation->bindings[i];
        log_write(LEVEL_INFO, "listener %s is on %s", binding->listener->section.name,
                  address_format(&binding->address).text);
    }
    log_write(LEVEL_INFO, "headrace %s is ready, with %zu worker%s", HEADRACE_VERSION, worker_count,
              worker_count == 1 ? "" : "s");
}

static int refuse_to_start(struct report *report)
{
    fputs(buffer_string(&report->text), stderr);
    report_free(report);
    return EXIT_FAILURE;
}

int daemon_run(const struct source *source)
{
    struct report report = {0};

    fill_standard_descriptors();
    machine_raise_limits();

    int signal_fd = take_over_signals();
    struct generation *first = generation_load(source, NULL, &report);
    if (!first)
        return refuse_to_start(&report);

    struct loop *loop = start_threads(signal_fd);
    bool serving = reload_begin_serving(source, first, &report);
    if (serving) {
        announce(first);
        loop_run();
        reload_finish();
        log_write(LEVEL_INFO, "stopped");
    }
    stop_threads(loop);
    return serving ? EXIT_SUCCESS : refuse_to_start(&report);
}
