#include "daemon/upgrade.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "admin/control.h"
#include "base/file.h"
#include "base/log.h"
#include "daemon/draining.h"
#include "daemon/reload.h"
#include "daemon/systemd.h"
#include "daemon/ticket_rotation.h"
#include "listener/inherited_socket.h"
#include "listener/listen_socket.h"
#include "loop/fd_waiter.h"
#include "net/socket.h"
#include "process/machine.h"
#include "process/pid_file.h"
#include "process/restart_only.h"

enum { SILENCE_SECONDS = 30, RELOAD_POLL_MS = 5, MOST_REPORT_BYTES = 1 << 20, READ_BYTES = 4096 };

enum phase {
    PHASE_IDLE,
    PHASE_AWAITING_RELOAD,
    PHASE_AWAITING_SUCCESSOR,
    PHASE_AWAITING_HANDOVER, /* this process is the successor */
    PHASE_OVER,
};

static struct {
    const char *program;
    char **arguments;
    void (*retire)(void), (*take_over)(void);

    enum phase phase;
    pid_t successor;
    int channel;
    struct fd_waiter waiter;
    struct task task;
    struct timer timer;
    struct buffer text;
    struct list command_waiters;
} state = {.channel = -1, .command_waiters = {&state.command_waiters, &state.command_waiters}};

void upgrade_init(char **arguments, void (*retire)(void))
{
    state.program = machine_program_path();
    state.arguments = arguments;
    state.retire = retire;
}

bool upgrade_is_under_way(void)
{
    return state.phase != PHASE_IDLE;
}

static void conclude(enum phase phase, enum command_result result)
{
    if (state.channel >= 0)
        fd_waiter_set(&state.waiter, 0);
    file_close(state.channel);
    state.channel = -1;
    state.phase = phase;
    task_cancel(&state.task);
    timer_stop(&state.timer);
    command_waiters_answer(&state.command_waiters, result, buffer_slice(&state.text));
    buffer_clear(&state.text);
}

PRINTF_LIKE(1, 2)
static void fail(const char *format, ...)
{
    va_list arguments;

    if (state.successor)
        kill(state.successor, SIGKILL);
    state.successor = 0;
    buffer_append(&state.text, SLICE("upgrade failed: "));
    va_start(arguments, format);
    buffer_vprintf(&state.text, format, arguments);
    va_end(arguments);
    buffer_append_byte(&state.text, '\n');
    log_lines(LEVEL_ERROR, buffer_slice(&state.text));
    conclude(PHASE_IDLE, COMMAND_FAILED);
}

static void resume(void)
{
    systemd_notify_ready("Serving; the last upgrade failed");
    reload_resume();
}

static void hand_over(void)
{
    pid_t successor = state.successor;

    systemd_notify_successor(successor);
    pid_file_write(successor);
    control_close(true);
    listen_sockets_disown();
    reload_forward(successor);
    log_write(LEVEL_INFO, "upgraded: process %d serves from now on", (int)successor);
    buffer_printf(&state.text, "upgraded: process %d serves from now on\n", (int)successor);
    state.successor = 0;
    conclude(PHASE_OVER, COMMAND_DONE);
    state.retire();
}

/* Returns whether the successor has said that it accepts. */
static bool read_report(void)
{
    char bytes[READ_BYTES];
    ssize_t count = -1;

    for (size_t total = 0;
         total < MOST_REPORT_BYTES && (count = read(state.channel, bytes, sizeof bytes)) > 0;
         total += (size_t)count) {
        struct slice rest = {bytes, (size_t)count};
        struct slice text = slice_cut(&rest, '\0');
        if (buffer_length(&state.text) < MOST_REPORT_BYTES)
            buffer_append(&state.text, text);
        if (rest.data)
            return true;
    }
    if (count == 0 || (count < 0 && errno != EAGAIN && !socket_error_is_ours(errno)))
        fd_waiter_set(&state.waiter, 0);
    return false;
}

void upgrade_reap(void)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != state.successor)
            continue;
        state.successor = 0;
        read_report();
        fail("%s %s %d; the old process serves on", state.program,
             WIFEXITED(status) ? "exited with status" : "died of signal",
             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
        resume();
    }
}

static void hear_successor(struct task *task)
{
    (void)task;
    upgrade_reap();
    if (state.successor && read_report())
        hand_over();
}

static void watch(int channel, void (*run)(struct task *))
{
    state.task.run = run;
    fd_waiter_start(&state.waiter, channel, &state.task);
}

/* Returns an errno value, or 0. */
static int spawn(struct handover *handover, int channel)
{
    char variable[sizeof HANDOVER_VARIABLE + NUMBER_DIGITS + NUMBER_DIGITS];
    size_t count = 0;
    int records_fd = handover_seal(handover);

    if (records_fd < 0)
        return errno;
    while (environ[count])
        count++;

    char **environment = calloc(count + 2, sizeof *environment);
    int error = environment ? posix_spawn_file_actions_adddup2(&handover->actions, channel, channel) : ENOMEM;
    if (!error) {
        snprintf(variable, sizeof variable, HANDOVER_VARIABLE "=%d %d", records_fd, channel);
        memcpy(environment, environ, count * sizeof *environment);
        environment[count] = variable;
        error = posix_spawn(&state.successor, state.program, &handover->actions, NULL, state.arguments,
                            environment);
    }
    free(environment);
    close(records_fd);
    return error;
}

static int start_successor(void)
{
    struct handover handover;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    state.channel = ends[0];
    watch(state.channel, hear_successor);

    handover_init(&handover);
    listen_sockets_save(reload_current(), &handover);
    inherited_sockets_save(&handover);
    control_save(&handover);
    pid_file_save(&handover);
    restart_only_save(&handover);
    draining_save(&handover);
    ticket_rotation_save(&handover);

    int error = spawn(&handover, ends[1]);
    handover_free(&handover);
    close(ends[1]);
    return error;
}

static void on_silence(struct timer *timer)
{
    (void)timer;
    fail("%s stayed silent for %d s and was killed; the old process serves on", state.program,
         SILENCE_SECONDS);
    resume();
}

static void begin(struct timer *timer)
{
    if (reload_is_busy()) {
        timer_start(timer, RELOAD_POLL_MS);
        return;
    }
    log_write(LEVEL_INFO, "upgrading: starting %s", state.program);

    int error = start_successor();
    if (error) {
        state.successor = 0;
        fail("cannot start %s: %s; the old process serves on", state.program, error_text(error));
        resume();
        return;
    }
    state.phase = PHASE_AWAITING_SUCCESSOR;
    timer->expire = on_silence;
    timer_start(timer, (uint64_t)SILENCE_SECONDS * 1000);
}

void upgrade_request(struct command_waiter *command_waiter)
{
    if (state.phase != PHASE_IDLE) {
        struct slice why = SLICE("upgrade refused: an upgrade or a stop is under way\n");
        log_lines(LEVEL_WARN, why);
        if (command_waiter)
            command_waiter->on_result(command_waiter, COMMAND_FAILED, why);
        return;
    }
    if (command_waiter)
        list_append(&state.command_waiters, &command_waiter->link);
    state.phase = PHASE_AWAITING_RELOAD;
    reload_suspend();
    state.timer.expire = begin;
    begin(&state.timer);
}

void upgrade_cancel(void)
{
    switch (state.phase) {
    case PHASE_AWAITING_RELOAD:
    case PHASE_AWAITING_SUCCESSOR: fail("the daemon is stopping"); break;
    case PHASE_AWAITING_HANDOVER:
        fd_waiter_set(&state.waiter, 0);
        task_cancel(&state.task);
        break;
    case PHASE_IDLE:
    case PHASE_OVER: break;
    }
    state.phase = PHASE_OVER;
}

void upgrade_report_failure(struct slice errors)
{
    file_write(handover_channel(), errors);
}

/* The predecessor never writes, so the channel is readable only once it has let go, or died. */
static void hear_predecessor(struct task *task)
{
    (void)task;
    fd_waiter_set(&state.waiter, 0);
    state.phase = PHASE_IDLE;
    state.take_over();
}

void upgrade_report_ready(struct slice warnings, void (*take_over)(void))
{
    state.phase = PHASE_AWAITING_HANDOVER;
    state.take_over = take_over;
    file_write(handover_channel(), warnings);
    /* A predecessor that lives and hears nothing would wait, and then kill this process with its clients. */
    if (!file_write(handover_channel(), (struct slice){"", 1}) && errno != EPIPE)
        kill(getpid(), SIGTERM);
    watch(handover_channel(), hear_predecessor);
}
