#include "process/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define HEADING "headrace heritage 1\n"

static struct {
    char *bytes;
    size_t length;
    int channel;
    bool lacked_descriptor;
} state = {.channel = -1};

void handover_init(struct handover *handover)
{
    handover->records = (struct buffer){0};
    posix_spawn_file_actions_init(&handover->actions);
    buffer_append(&handover->records, SLICE(HEADING));
}

void handover_add(struct handover *handover, const char *name, int fd, struct slice value)
{
    if (fd < 0)
        buffer_printf(&handover->records, "%s - %zu\n", name, value.length);
    else
        buffer_printf(&handover->records, "%s %d %zu\n", name, fd, value.length);
    buffer_append(&handover->records, value);
    if (fd >= 0 && posix_spawn_file_actions_adddup2(&handover->actions, fd, fd) != 0)
        handover->records.failed = true;
}

int handover_seal(struct handover *handover)
{
    struct slice bytes = buffer_slice(&handover->records);
    int fd = memfd_create("heritage", MFD_CLOEXEC);

    if (fd < 0)
        return -1;
    errno = ENOMEM;
    if (!handover->records.failed && file_write(fd, bytes) == bytes.length &&
        posix_spawn_file_actions_adddup2(&handover->actions, fd, fd) == 0)
        return fd;
    file_close(fd);
    return -1;
}

void handover_free(struct handover *handover)
{
    if (handover->records.data)
        explicit_bzero(handover->records.data, handover->records.capacity);
    buffer_clear(&handover->records);
    posix_spawn_file_actions_destroy(&handover->actions);
}

static int read_descriptor(struct slice word)
{
    uint64_t number;

    return slice_to_number(word, &number) && number <= INT_MAX ? (int)number : -1;
}

/* Returns the next record's name, or NO_SLICE. */
static struct slice advance(struct handover_record *record)
{
    uint64_t length;

    if (!state.bytes)
        return NO_SLICE;

    struct slice rest =
        slice_between(record->value.data ? slice_end(record->value) : state.bytes + strlen(HEADING),
                      state.bytes + state.length);
    struct slice line = slice_cut(&rest, '\n');
    struct slice name = slice_next_word(&line);
    record->fd = read_descriptor(slice_next_word(&line));
    if (!rest.data || !slice_to_number(slice_next_word(&line), &length) || length > rest.length)
        return NO_SLICE;
    record->value = slice_take(rest, length);
    return name;
}

static bool read_file(int fd)
{
    struct stat status;

    if (fstat(fd, &status) != 0 || !(state.bytes = malloc((size_t)status.st_size + 1)))
        return false;
    state.length = (size_t)status.st_size;
    if (pread(fd, state.bytes, state.length, 0) == status.st_size &&
        slice_starts_with((struct slice){state.bytes, state.length}, SLICE(HEADING)))
        return true;
    free(state.bytes);
    state.bytes = NULL;
    return false;
}

void handover_receive(struct report *report)
{
    const char *variable = getenv(HANDOVER_VARIABLE); // NOLINT(concurrency-mt-unsafe): no thread yet

    if (!variable)
        return;

    struct slice words = slice_from(variable);
    int fd = read_descriptor(slice_next_word(&words));
    state.channel = read_descriptor(slice_next_word(&words));
    unsetenv(HANDOVER_VARIABLE); // NOLINT(concurrency-mt-unsafe)
    if (fcntl(state.channel, F_SETFD, FD_CLOEXEC) != 0 || !read_file(fd))
        report_error(report, (struct origin){0},
                     "version " HEADRACE_VERSION
                     " cannot read what the running process left it; restart instead");
    file_close(fd);
    for (struct handover_record record = {0}; advance(&record).data;)
        if (record.fd >= 0)
            fcntl(record.fd, F_SETFD, FD_CLOEXEC);
}

int handover_channel(void)
{
    return state.channel;
}

bool handover_next(const char *name, struct handover_record *record)
{
    for (struct slice found; (found = advance(record)).data;) {
        if (!slice_equal(found, slice_from(name)))
            continue;
        if (record->fd >= 0 && (record->fd = fcntl(record->fd, F_DUPFD_CLOEXEC, 0)) < 0) {
            state.lacked_descriptor = true;
            continue;
        }
        return true;
    }
    return false;
}

void handover_check(struct report *report)
{
    if (state.lacked_descriptor)
        report_error(report, (struct origin){0},
                     "too few descriptors to take over; raise the descriptor limit");
}

void handover_forget(void)
{
    for (struct handover_record record = {0}; advance(&record).data;)
        file_close(record.fd);
    if (state.bytes)
        explicit_bzero(state.bytes, state.length);
    free(state.bytes);
    state.bytes = NULL;
    file_close(state.channel);
    state.channel = -1;
}
