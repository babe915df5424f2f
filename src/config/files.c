/*
 * Files wait in a list, and the first is the one being read. An `include` puts its files in front.
 *
 *     WAITING   Only named so far.
 *     OPEN      Its bytes are in memory, or it was refused and has none. To include it now is a cycle.
 *     FINISHED  Read to its end, and off the list.
 */
#include "config/files.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "config/lines.h"
#include "config/paths.h"

static void refuse(struct loader *loader, const struct source *source, const char *why)
{
    loader->incomplete = true;
    if (source->depth)
        report_error(loader->report, source->included_at, "cannot include \"%s\": %s", source->path, why);
    else
        report_error(loader->report, (struct origin){source->path, 0}, "cannot be read: %s", why);
}

static const char *describe_errno(struct arena *arena, int number)
{
    return arena_printf(arena, "%s; check the path and its permissions", error_text(number));
}

/* Returns the count, or minus errno. Nothing here may allocate while the descriptor is open. */
static ssize_t read_bytes(const char *path, char *bytes, size_t room)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    size_t length = 0;
    ssize_t count;

    if (fd < 0)
        return -errno;
    do {
        count = read(fd, bytes + length, room - length);
        length += (size_t)GREATER(count, 0);
    } while (count < 0 ? errno == EINTR : count > 0 && length < room);
    count = count < 0 ? -errno : (ssize_t)length;
    close(fd);
    return count;
}

/* Returns NULL, or why the file may not be read. */
static const char *check_file(struct loader *loader, struct source *source, const struct stat *status)
{
    struct arena *arena = loader->arena;

    if (S_ISDIR(status->st_mode))
        return "it is a directory; name a file";
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file; save the text in one";
    if (status->st_size > CONFIG_FILE_BYTES)
        return "it is larger than 16 MiB; split it and use include";
    if (source->depth > CONFIG_INCLUDE_DEPTH)
        return arena_printf(arena, "includes nest more than %d deep; include it from the main file",
                            CONFIG_INCLUDE_DEPTH);

    struct slice identity =
        slice_from(arena_printf(arena, "%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino));
    const struct source *earlier = table_get(&loader->files, identity);
    if (earlier && earlier->state != SOURCE_FINISHED)
        return "it would include itself; break the cycle";
    if (earlier)
        return arena_printf(arena, "it is already included at %s:%u; include it once",
                            earlier->included_at.file, earlier->included_at.line);
    table_put(&loader->files, arena, identity, source);
    return NULL;
}

/* Returns NULL, or why the file could not be read. */
static const char *read_source(struct loader *loader, struct source *source)
{
    struct stat status;

    if (stat(source->path, &status) != 0)
        return describe_errno(loader->arena, errno);

    const char *why = check_file(loader, source, &status);
    if (why)
        return why;

    size_t room = (size_t)status.st_size + 1;
    char *bytes = ARENA_ARRAY(loader->arena, char, room);
    ssize_t length = read_bytes(source->path, bytes, room);
    if (length < 0)
        return describe_errno(loader->arena, (int)-length);
    if (length != status.st_size)
        return "it changed while it was read; try again";
    lines_start(loader, source, bytes, (size_t)length);
    return NULL;
}

static void open_source(struct loader *loader, struct source *source)
{
    source->state = SOURCE_OPEN;

    const char *why = read_source(loader, source);
    if (why)
        refuse(loader, source, why);
}

static const char *escape_wildcards(struct arena *arena, const char *folder)
{
    char *escaped = ARENA_ARRAY(arena, char, 2 * strlen(folder) + 1);

    for (char *end = escaped; *folder; *end++ = *folder++)
        if (strchr("*?[\\", *folder))
            *end++ = '\\';
    return escaped;
}

/* A folder that is absent holds no match, but one that is unreadable may hide some. */
static int stops_glob(const char *folder, int number)
{
    (void)folder;
    return number != ENOENT && number != ENOTDIR;
}

static void release_matches(void *matches)
{
    globfree(matches);
}

static struct source *new_source(struct arena *arena, struct source source)
{
    return memcpy(ARENA_NEW(arena, struct source), &source, sizeof source);
}

/* Returns the first of the files that the pattern names. They lead back to `parent`. */
static struct source *list_included(struct loader *loader, struct source *parent, struct include include)
{
    struct arena *arena = loader->arena;
    struct slice pattern = include.pattern;
    const char *folder = paths_folder_of(arena, parent->path);
    struct source child = {.next = parent, .included_at = include.origin, .depth = parent->depth + 1};

    if (!slice_find(pattern, '*') && !slice_find(pattern, '?') && !slice_find(pattern, '[')) {
        child.path = paths_join(arena, folder, pattern);
        return new_source(arena, child);
    }
    glob_t *matches = arena_defer(arena, release_matches, ARENA_NEW(arena, glob_t));
    int status = glob(paths_join(arena, escape_wildcards(arena, folder), pattern), 0, stops_glob, matches);
    if (status == GLOB_NOSPACE)
        arena_give_up(arena);
    if (status == GLOB_ABORTED) {
        loader->incomplete = true;
        report_error(loader->report, include.origin,
                     "cannot include \"%.*s\": a folder cannot be listed; check its permissions",
                     EXCERPT(pattern));
    }
    for (size_t left = status == 0 ? matches->gl_pathc : 0; left > 0; left--) {
        child.path = arena_copy(arena, slice_from(matches->gl_pathv[left - 1]));
        child.next = new_source(arena, child);
    }
    return child.next;
}

void files_read(struct loader *loader, const char *path)
{
    struct source *source = new_source(loader->arena, (struct source){.path = path});

    while (source) {
        struct include include;
        if (source->state == SOURCE_WAITING)
            open_source(loader, source);
        if (lines_read_to_include(loader, source, &include)) {
            source = list_included(loader, source, include);
        } else {
            source->state = SOURCE_FINISHED;
            source = source->next;
        }
    }
}
