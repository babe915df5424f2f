#include "fixture.h"
#include "config/load.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct arena arena;
static struct report report;
static const char *folder;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *fixture_folder(void)
{
    if (!folder) {
        char name[] = "/tmp/headrace-config-XXXXXX";
        ck_assert(mkdtemp(name) && chdir(name) == 0);
        folder = arena_defer(&arena, free, getcwd(NULL, 0));
        atexit(remove_folder);
    }
    return folder;
}

void fixture_write(const char *path, struct slice bytes)
{
    fixture_folder();
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        mkdir(arena_copy(&arena, slice_between(path, slash)), 0700);

    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(bytes.data, 1, bytes.length, file), bytes.length);
    ck_assert_int_eq(fclose(file), 0);
}

struct arena *fixture_arena(void)
{
    return &arena;
}

const struct config *fixture_load_path(const char *path)
{
    fixture_folder();
    report_free(&report);
    return config_load(&arena, path, &report);
}

const struct config *fixture_load(struct slice bytes)
{
    fixture_write("proxy.ini", bytes);
    return fixture_load_path("proxy.ini");
}

const struct config *fixture_load_good(const char *text)
{
    const struct config *config = fixture_load(slice_from(text));

    ck_assert_str_eq(fixture_report(), "");
    return config;
}

const char *fixture_report(void)
{
    struct slice all = buffer_slice(&report.text);
    char *text = arena_copy(&arena, slice_take(all, all.length - 1));
    const char *prefix = arena_printf(&arena, "%s/", folder);

    for (char *found = text; (found = strstr(found, prefix));)
        memmove(found, found + strlen(prefix), strlen(found + strlen(prefix)) + 1);
    return text;
}
