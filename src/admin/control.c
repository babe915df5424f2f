#include "admin/control.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/status.h"
#include "base/log.h"
#include "daemon/draining.h"
#include "daemon/reload.h"
#include "daemon/upgrade.h"
#include "listener/acceptor.h"
#include "loop/fd_waiter.h"
#include "net/socket.h"
#include "process/account.h"

enum { MOST_CALLERS = 32, MOST_WORDS = 3, BACKLOG = 128, TRANSFER_MS = 5000 };

enum caller_state { CALLER_ASKING, CALLER_WAITING, CALLER_HEARING, CALLER_GONE };

struct caller {
    struct list link;
    enum caller_state state;
    struct fd_waiter waiter;
    struct task task;
    struct timer deadline;
    struct command_waiter command_waiter;
    struct buffer answer;
    bool is_owed_text; /* a verdict alone would not answer its command */
    size_t length;
    char request[CONTROL_REQUEST_BYTES];
};

static struct {
    struct address address;
    struct acceptor acceptor;
    bool accepting, owns_file;
    struct list callers;
    size_t caller_count;
} state = {.acceptor.fd = -1, .callers = {&state.callers, &state.callers}};

/* Needs no memory. */
static void send_bare_result(int fd, enum command_result result)
{
    const char line[] = {(char)('0' + result), ' ', '0', '\n'};

    send(fd, line, sizeof line, 0);
}

static void answer(struct caller *caller, enum command_result result, struct slice text)
{
    buffer_printf(&caller->answer, "%d %zu\n", (int)result, text.length);
    buffer_append(&caller->answer, text);
    caller->state = CALLER_HEARING;
    if (caller->answer.failed) {
        send_bare_result(fd_waiter_fd(&caller->waiter), caller->is_owed_text ? COMMAND_ASK_AGAIN : result);
        buffer_clear(&caller->answer);
        caller->state = CALLER_GONE;
    }
    timer_start(&caller->deadline, TRANSFER_MS);
    task_wake(&caller->task);
}

static void on_result(struct command_waiter *command_waiter, enum command_result result, struct slice text)
{
    answer(CONTAINER_OF(command_waiter, struct caller, command_waiter), result, text);
}

static void answer_and_clear(struct caller *caller, bool done, struct buffer *text)
{
    if (text->failed)
        answer(caller, COMMAND_FAILED, SLICE("out of memory\n"));
    else
        answer(caller, done ? COMMAND_DONE : COMMAND_FAILED, buffer_slice(text));
    buffer_clear(text);
}

static void run_reload(struct caller *caller, const char *const *words)
{
    (void)words;
    reload_request(&caller->command_waiter);
}

static void run_upgrade(struct caller *caller, const char *const *words)
{
    (void)words;
    upgrade_request(&caller->command_waiter);
}

static void run_status(struct caller *caller, const char *const *words)
{
    struct buffer text = {0};

    caller->is_owed_text = true;
    if (strcmp(words[1], "json") == 0)
        status_write_json(&text);
    else
        status_write_table(&text);
    answer_and_clear(caller, true, &text);
}

static void run_drain(struct caller *caller, const char *const *words)
{
    struct buffer text = {0};

    /* The successor has its list of drains, and would never hear of this one. */
    if (upgrade_is_under_way()) {
        answer(caller, COMMAND_ASK_AGAIN, SLICE(""));
        return;
    }
    bool done = draining_set(words[1], words[2], strcmp(words[0], "drain") == 0, &text);
    if (done)
        log_lines(LEVEL_INFO, buffer_slice(&text));
    answer_and_clear(caller, done, &text);
}

static const struct {
    const char *verb;
    size_t word_count;
    void (*run)(struct caller *caller, const char *const *words);
} commands[] = {
    {"reload", 1, run_reload}, {"upgrade", 1, run_upgrade}, {"status", 2, run_status},
    {"drain", 3, run_drain},   {"undrain", 3, run_drain},
};

static void obey(struct caller *caller)
{
    const char *words[MOST_WORDS + 1] = {""};
    size_t count = 0;

    for (const char *word = caller->request; *word && count < COUNT_OF(words); word += strlen(word) + 1)
        words[count++] = word;
    caller->state = CALLER_WAITING;
    fd_waiter_set(&caller->waiter, 0);
    timer_start(&caller->deadline, CONTROL_RESULT_MS);
    if (!state.accepting) {
        answer(caller, COMMAND_ASK_AGAIN, SLICE(""));
        return;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (count == commands[i].word_count && strcmp(words[0], commands[i].verb) == 0) {
            commands[i].run(caller, words);
            return;
        }
    }
    answer(caller, COMMAND_FAILED, SLICE("the daemon, version " HEADRACE_VERSION ", has no such command\n"));
}

static void read_request(struct caller *caller)
{
    ssize_t count = read(fd_waiter_fd(&caller->waiter), caller->request + caller->length,
                         sizeof caller->request - caller->length);

    if (count == 0 || (count < 0 && errno != EAGAIN))
        caller->state = CALLER_GONE;
    if (count <= 0)
        return;
    caller->length += (size_t)count;
    if (memmem(caller->request, caller->length, "\0", 2))
        obey(caller);
    else if (caller->length == sizeof caller->request)
        answer(caller, COMMAND_FAILED, SLICE("the command is too long\n"));
}

static void write_answer(struct caller *caller)
{
    struct slice rest = buffer_slice(&caller->answer);
    ssize_t count = write(fd_waiter_fd(&caller->waiter), rest.data, rest.length);

    if (count > 0)
        buffer_consume(&caller->answer, (size_t)count);
    if (!buffer_length(&caller->answer) || (count < 0 && errno != EAGAIN))
        caller->state = CALLER_GONE;
    else
        fd_waiter_set(&caller->waiter, WATCH_WRITE);
}

static void dismiss(struct caller *caller)
{
    list_remove(&caller->link);
    list_remove(&caller->command_waiter.link);
    task_cancel(&caller->task);
    timer_stop(&caller->deadline);
    fd_waiter_set(&caller->waiter, 0);
    close(fd_waiter_fd(&caller->waiter));
    buffer_clear(&caller->answer);
    free(caller);
    state.caller_count--;
}

static void run_caller(struct task *task)
{
    struct caller *caller = CONTAINER_OF(task, struct caller, task);

    switch (caller->state) {
    case CALLER_ASKING: read_request(caller); break;
    case CALLER_HEARING: write_answer(caller); break;
    case CALLER_WAITING:
    case CALLER_GONE: break;
    }
    if (caller->state == CALLER_GONE)
        dismiss(caller);
}

static void on_deadline(struct timer *timer)
{
    struct caller *caller = CONTAINER_OF(timer, struct caller, deadline);

    caller->state = CALLER_GONE;
    task_wake(&caller->task);
}

static void adopt(int fd, struct ip ip)
{
    struct caller *caller = state.caller_count < MOST_CALLERS ? calloc(1, sizeof *caller) : NULL;

    (void)ip;
    if (!caller) {
        send_bare_result(fd, COMMAND_ASK_AGAIN);
        close(fd);
        return;
    }
    state.caller_count++;
    list_append(&state.callers, &caller->link);
    caller->task.run = run_caller;
    caller->deadline.expire = on_deadline;
    caller->command_waiter.on_result = on_result;
    timer_start(&caller->deadline, TRANSFER_MS);
    fd_waiter_start(&caller->waiter, fd, &caller->task);
}

/* Returns NULL, or why not. */
static const char *listen_at(const char *path, struct account account)
{
    if (!address_from_path(&state.address, slice_from(path)))
        return "the path is longer than 107 bytes";
    state.acceptor.fd =
        socket_listen(&state.address, &(struct listen_options){.backlog = BACKLOG, .mode = 0600});
    if (state.acceptor.fd < 0)
        return errno == EADDRINUSE ? "another daemon listens there, or a file is in the way"
                                   : error_text(errno);
    state.owns_file = true;
    if (geteuid() == 0 && account.uid != 0 && lchown(path, account.uid, account.gid) != 0)
        return error_text(errno);
    return NULL;
}

void control_open(const struct global_config *global, struct report *report)
{
    const struct setting *path = global->control_socket;
    struct handover_record record = {0};

    if (handover_next("control", &record) && address_from_path(&state.address, record.value))
        state.acceptor.fd = record.fd;
    if (handover_channel() >= 0 || (!path && access(CONTROL_DEFAULT_FOLDER, W_OK | X_OK) != 0))
        return;

    const char *why = listen_at(path ? path->text : CONTROL_DEFAULT_SOCKET, account_find(global, report));
    if (why && path)
        report_error(report, path->origin, "cannot open the control socket \"%s\": %s; choose another path",
                     path->text, why);
    else if (why)
        report_warning(report, (struct origin){0},
                       "cannot open the control socket " CONTROL_DEFAULT_SOCKET ": %s; set control_socket",
                       why);
}

void control_start(void)
{
    if (state.acceptor.fd < 0)
        return;
    state.accepting = state.owns_file = true;
    state.acceptor.adopt = adopt;
    acceptor_start(&state.acceptor);
}

void control_save(struct handover *handover)
{
    if (state.acceptor.fd >= 0)
        handover_add(handover, "control", state.acceptor.fd, slice_from(state.address.local.sun_path));
}

void control_close(bool handed_over)
{
    if (state.acceptor.fd < 0)
        return;
    if (state.accepting)
        acceptor_stop(&state.acceptor);
    if (state.owns_file && !handed_over)
        unlink(state.address.local.sun_path);
    close(state.acceptor.fd);
    state.acceptor.fd = -1;
    state.accepting = false;
}

bool control_is_busy(void)
{
    LIST_EACH(link, &state.callers)
        if (CONTAINER_OF(link, struct caller, link)->state != CALLER_ASKING)
            return true;
    return false;
}

void control_finish(void)
{
    LIST_EACH(link, &state.callers) {
        struct caller *caller = CONTAINER_OF(link, struct caller, link);
        answer(caller, COMMAND_ASK_AGAIN, SLICE(""));
        write_answer(caller);
        dismiss(caller);
    }
}
