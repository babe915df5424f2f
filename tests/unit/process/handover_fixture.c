#include "handover_fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

const char *fixture_hand_over(struct slice bytes)
{
    int file = memfd_create("records", 0), channel = open("/dev/null", O_RDWR);
    struct report report = {0};

    ck_assert_uint_eq(file_write(file, bytes), bytes.length);
    setenv("HEADRACE_UPGRADE", arena_printf(fixture_arena(), "%d %d", file, channel), true);
    handover_receive(&report);
    ck_assert_int_eq(handover_channel(), channel);
    ck_assert_ptr_null(getenv("HEADRACE_UPGRADE"));

    const char *text = arena_copy(fixture_arena(), buffer_slice(&report.text));
    report_free(&report);
    return text;
}

struct slice fixture_successor(const char *script)
{
    static char output[8192];
    char shell[] = "/bin/sh", option[] = "-c";
    char *command = arena_printf(
        fixture_arena(), "set -- $HEADRACE_UPGRADE; { %s; } </proc/self/fd/$1 >/proc/self/fd/$2", script);
    int channel[2], status;

    ck_assert_int_eq(pipe2(channel, O_CLOEXEC), 0);

    pid_t pid = handover_spawn(shell, (char *[]){shell, option, command, NULL}, channel[1]);
    ck_assert_int_gt(pid, 0);
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    ck_assert_int_eq(status, 0);
    close(channel[1]);

    ssize_t count = read(channel[0], output, sizeof output);
    ck_assert_int_ge(count, 0);
    close(channel[0]);
    return (struct slice){output, (size_t)count};
}
