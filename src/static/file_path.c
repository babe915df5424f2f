#include "static/file_path.h"

#include "http/target.h"

static bool is_hidden(struct slice path)
{
    if (slice_find(path, '\0'))
        return true;
    for (struct slice name; path_next_segment(&path, &name);)
        if (name.data[0] == '.' && !slice_equal(name, SLICE(".well-known")))
            return true;
    return false;
}

enum file_path_kind file_path_from_target(struct slice target, char room[PATH_MAX], struct slice *path)
{
    struct slice rest = slice_cut(&target, '?'), segment;
    bool possible = slice_starts_with(rest, SLICE("/"));
    size_t length = 0;

    *path = (struct slice){room, 0};
    if (rest.length >= PATH_MAX)
        return FILE_PATH_IMPOSSIBLE;
    while (path_next_segment(&rest, &segment)) {
        struct slice name = {room + length, percent_decode(segment, room + length)};
        possible &= !slice_find(name, '/');
        length += name.length;
        if (rest.length)
            room[length++] = '/';
    }
    path->length = length;
    if (is_hidden(*path))
        return FILE_PATH_HIDDEN;
    return possible ? FILE_PATH_GOOD : FILE_PATH_IMPOSSIBLE;
}
