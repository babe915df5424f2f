#include "scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

static char folder[] = "/tmp/headrace-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];

    if (!*path) {
        ASSERT(mkdtemp(folder));
        atexit(remove_folder);
    }
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* O_TRUNC would have some file systems flush the file at every close. */
void scratch_write(const char *name, struct slice text)
{
    int fd = open(scratch_path(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    ASSERT(fd >= 0 && file_write(fd, text) == text.length && ftruncate(fd, (off_t)text.length) == 0);
    close(fd);
}

struct generation *scratch_load(struct slice text)
{
    struct report report = {0};

    scratch_write("proxy.ini", text);

    struct generation *generation =
        generation_load(&(struct source){.path = scratch_path("proxy.ini")}, NULL, &report);
    if (!generation)
        fputs(buffer_string(&report.text), stderr);
    ASSERT(generation);
    report_free(&report);
    return generation;
}

void scratch_furnish(void)
{
    static char filler[100 * 1000];

    scratch_write("page.txt", SLICE("A page of forty bytes, with its newline\n"));
    scratch_write("long.txt", (struct slice){memset(filler, 'x', sizeof filler), sizeof filler});
    scratch_write("users", SLICE("ann:$apr1$fuzz$zcT/XlZv7AnmgZcpjViX4.\n"));
    scratch_write(
        "keys.json",
        SLICE("{\"keys\":[{\"kty\":\"oct\",\"k\":\"MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY\"}]}"));
}
