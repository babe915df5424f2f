/*
 * What the files of this folder share while one config is read. Text flows through them in this order:
 *
 *     files.c       a path, and the includes in it, to bytes
 *     lines.c       bytes to headers and keys
 *     sections.c    headers to sections, keys to rows
 *     text.c        quotes, comments and ${NAME}
 *     values.c      text to members
 *     inheritance.c defaults and policies to the sections that take them
 *     references.c  what holds between keys and between sections
 *
 * After a mistake, reading goes on as if the likeliest thing had been written, so it is reported once.
 */
#pragma once

#include "base/table.h"
#include "config/keys.h"

enum { CONFIG_LINE_BYTES = 64 << 10, CONFIG_FILE_BYTES = 16 << 20, CONFIG_INCLUDE_DEPTH = 8 };

/* The arguments for a "%.*s" that quotes the operator's text, which may be very long. */
#define EXCERPT(text) SLICE_ARGUMENTS(slice_take(text, 200))

/* One row of a section that is being read. */
struct slot {
    struct setting *last; /* of the member's chain */
    bool attempted;       /* written, or probably meant by a faulty line */
    bool cleared;         /* by `off`, so that nothing is inherited */
};

/* A section that is being read. */
struct draft {
    struct draft *next;
    struct section *section;
    struct slot *slots;    /* by row */
    struct origin opening; /* its latest header */
};

/* The sections of one type. */
struct shelf {
    struct draft *first, *last;
    size_t count;
    struct table by_name;      /* of drafts */
    struct section *prototype; /* holds the rows' defaults */
};

struct loader {
    struct arena *arena;
    struct report *report;
    struct shelf shelves[SECTION_KINDS];
    struct table files;      /* of sources, by device and inode */
    struct table lost_names; /* of sections whose type is unknown */
    bool incomplete;         /* a file could not be read, so what seems missing may be in it */
    char *expansion;         /* CONFIG_LINE_BYTES of scratch space, once needed */
};

/* A file that is being read. */
struct source {
    const char *path;
    struct origin included_at;
    unsigned depth;
    bool finished;
    bool past_header;
    struct draft *draft; /* NULL under a header that made no sense */
};

void files_read_main(struct loader *loader, const char *path);
void files_include(struct loader *loader, const struct source *parent, struct slice pattern,
                   struct origin origin);
/* The absolute folder that holds `file`, or the working directory if that is NULL or has no slash. */
const char *files_folder(struct arena *arena, const char *file);
const char *files_absolute(struct arena *arena, struct slice path, const char *written_in);

/* Joins continued lines in place. */
void lines_read(struct loader *loader, struct source *source, char *bytes, size_t length);

/* `header` is what stands between the brackets, and `value` all that follows the = sign. */
void sections_read_header(struct loader *loader, struct source *source, struct slice header,
                          struct origin origin);
void sections_read_key(struct loader *loader, struct source *source, struct slice name, struct slice value,
                       struct origin origin);
/* Keeps the key that a faulty line starts with from being reported as missing too. */
void sections_excuse(struct source *source, struct slice line);
/* Keeps `name`. */
struct draft *sections_add(struct loader *loader, enum section_kind kind, const char *name,
                           struct origin origin);
void sections_set(struct loader *loader, struct draft *draft, const struct key *key, struct slice value,
                  struct origin origin);
/* Such as "[route app]". */
const char *section_title(struct arena *arena, const struct section *section);

/* The first # or ; that follows a blank, or NULL. */
const char *text_find_comment(struct slice text);
/* Names the first character that only looks like a blank, a quote or a dash, or returns NULL. */
const char *text_find_lookalike(struct slice text);
/* Without the blanks and invisible characters at either end. */
struct slice text_trim(struct slice text);
/* What `raw` says, valid until the next call. NO_SLICE after an error. */
struct slice text_read_value(struct loader *loader, const struct key *key, struct slice raw,
                             struct origin origin);

/* Sets the key's member or, after slot->last, adds to it. An error leaves the member as it was. */
void values_store(struct loader *loader, struct section *section, const struct key *key, struct slot *slot,
                  struct slice text, struct origin origin);

/* Both run once every file is read. The first may add upstreams, and so comes before inheritance. */
void references_resolve_upstreams(struct loader *loader);
void references_check(struct loader *loader, const char *path);

/* Reports a name that no policy has, and returns NULL. */
const struct draft *references_find_policy(struct loader *loader, const struct setting *name);

void inheritance_apply_to_upstreams(struct loader *loader);
void inheritance_apply_to_routes(struct loader *loader);
