#include "http/media_types.h"

#include <sys/stat.h>

#include "base/file.h"
#include "http/field.h"

#define SYSTEM_LIST "/etc/mime.types"

enum { MOST_LIST_BYTES = 1 << 20, MOST_EXTENSION_BYTES = 32 };

static const char built_in[] = "application/json json map\n"
                               "application/manifest+json webmanifest\n"
                               "application/pdf pdf\n"
                               "application/wasm wasm\n"
                               "application/xml xml\n"
                               "font/woff woff\n"
                               "font/woff2 woff2\n"
                               "image/avif avif\n"
                               "image/gif gif\n"
                               "image/jpeg jpg jpeg\n"
                               "image/png png\n"
                               "image/svg+xml svg\n"
                               "image/vnd.microsoft.icon ico\n"
                               "image/webp webp\n"
                               "text/css css\n"
                               "text/html html htm\n"
                               "text/javascript js mjs\n"
                               "text/plain txt\n"
                               "video/mp4 mp4\n";

static struct slice lower_case(struct slice text, char *room)
{
    for (size_t i = 0; i < text.length; i++)
        room[i] = ascii_lower(text.data[i]);
    return (struct slice){room, text.length};
}

static void add_line(struct table *types, struct arena *arena, struct slice line)
{
    struct slice name = slice_next_word(&line), extension;
    char *type = NULL;

    if (!field_value_is_clean(name))
        return;
    while ((extension = slice_next_word(&line)).length) {
        type = type ? type : arena_copy(arena, name);
        table_put(types, arena, lower_case(extension, arena_copy(arena, extension)), type);
    }
}

static void add_list(struct table *types, struct arena *arena, struct slice list)
{
    while (list.length) {
        struct slice line = slice_cut(&list, '\n');
        line = slice_cut(&line, '\r');
        add_line(types, arena, slice_cut(&line, '#'));
    }
}

void media_types_load_common(struct table *types, struct arena *arena)
{
    add_list(types, arena, slice_from(built_in));
}

void media_types_load(struct table *types, struct arena *arena)
{
    struct stat status;

    if (types->count)
        return;
    media_types_load_common(types, arena);
    if (stat(SYSTEM_LIST, &status) < 0 || status.st_size > MOST_LIST_BYTES)
        return;

    size_t size = (size_t)status.st_size + 1;
    add_list(types, arena, file_read_small(SYSTEM_LIST, ARENA_ARRAY(arena, char, size), size));
}

struct slice media_type_of(const struct table *types, struct slice path, struct slice if_unknown)
{
    const char *dot = memrchr(path.data, '.', path.length), *type = NULL;
    char room[MOST_EXTENSION_BYTES];

    if (dot && (size_t)(slice_end(path) - dot) <= sizeof room)
        type = table_get(types, lower_case(slice_between(dot + 1, slice_end(path)), room));
    return type ? slice_from(type) : if_unknown;
}
