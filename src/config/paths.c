#include "config/paths.h"

#include <limits.h>
#include <unistd.h>

const char *paths_folder_of(struct arena *arena, const char *file)
{
    const char *slash = file ? strrchr(file, '/') : NULL;
    struct slice folder = slash ? slice_between(file, slash) : SLICE("");
    char working[PATH_MAX];

    if (slash && file[0] == '/')
        return folder.length ? arena_copy(arena, folder) : "/";
    if (!getcwd(working, sizeof working))
        return folder.length ? arena_copy(arena, folder) : ".";
    if (!folder.length || slice_equal(folder, SLICE(".")))
        return arena_copy(arena, slice_from(working));
    return arena_printf(arena, "%s/%.*s", working[1] ? working : "", SLICE_ARGUMENTS(folder));
}

const char *paths_join(struct arena *arena, const char *folder, struct slice path)
{
    if (slice_starts_with(path, SLICE("/")))
        return arena_copy(arena, path);
    if (slice_starts_with(path, SLICE("./")))
        path = slice_skip(path, 2);
    return arena_printf(arena, "%s/%.*s", strcmp(folder, "/") != 0 ? folder : "", SLICE_ARGUMENTS(path));
}

const char *paths_absolute(struct arena *arena, struct slice path, const char *written_in)
{
    return paths_join(arena, paths_folder_of(arena, written_in), path);
}
