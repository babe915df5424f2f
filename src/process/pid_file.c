#include "process/pid_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "process/handover.h"

static struct {
    int fd;
    pid_t written;
    char path[PATH_MAX];
} state = {.fd = -1};

void pid_file_open(const struct setting *path, struct report *report)
{
    if (!path || handover_channel() >= 0)
        return;
    snprintf(state.path, sizeof state.path, "%s", path->text);
    state.fd = open(path->text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    if (state.fd < 0)
        report_error(
            report, path->origin,
            "cannot write the pid file \"%s\": %s; choose a file in a folder that this user may write",
            path->text, error_text(errno));
}

void pid_file_write(pid_t pid)
{
    char text[NUMBER_DIGITS];
    int length = snprintf(text, sizeof text, "%d\n", (int)pid);

    state.written = pid;
    if (state.fd >= 0 &&
        (pwrite(state.fd, text, (size_t)length, 0) != length || ftruncate(state.fd, length) != 0))
        log_write(LEVEL_ERROR, "cannot write the pid file \"%s\": %s", state.path, error_text(errno));
}

void pid_file_close(void)
{
    if (state.fd >= 0 && state.written == getpid() && unlink(state.path) != 0 && ftruncate(state.fd, 0) != 0)
        log_write(LEVEL_WARN, "cannot remove the pid file \"%s\": %s", state.path, error_text(errno));
    file_close(state.fd);
    state.fd = -1;
}

static void save(struct handover *handover)
{
    if (state.fd >= 0)
        handover_add(handover, state.fd, slice_from(state.path));
}

static void restore(struct handover_record record, struct report *report)
{
    (void)report;
    state.fd = record.fd;
    snprintf(state.path, sizeof state.path, "%.*s", SLICE_ARGUMENTS(record.value));
}

HANDOVER_KIND(pid_file_kind, .name = "pid_file", .rank = 4, .save = save, .restore = restore,
              .release = pid_file_write)
