/* The ways in which one path can be read. */
#pragma once

#include "base/buffer.h"

/* What some backends do to a path and others do not. A reading is a set of these. */
enum quirk {
    QUIRK_ENCODED_SLASH = 1 << 0,     /* %2F separates segments */
    QUIRK_BACKSLASH = 1 << 1,         /* so does a backslash */
    QUIRK_ENCODED_BACKSLASH = 1 << 2, /* so does %5C */
    QUIRK_CUT_RAW = 1 << 3,           /* a semicolon ends its segment, before the above */
    QUIRK_CUT_DECODED = 1 << 4,       /* a semicolon or %3B does, after the above */
    QUIRK_CASE = 1 << 5,              /* letter case is ignored */
};

/* Those that could make a difference to this path. */
unsigned spelling_quirks(struct slice path);

/* Appends the path as it is read with these quirks: still encoded, and in its own letter case. */
void spelling_rewrite(struct slice path, unsigned quirks, struct buffer *out);

/* Whether any reading finds a dot segment in a path whose plain ones have been resolved. */
bool spelling_hides_dots(struct slice path);

/* What a regex sees: the text decoded, but for %2F, with repeated slashes merged. It may lie in `scratch`,
 * which starts empty and which the caller checks for failure. */
struct slice spelling_decode(struct slice raw, struct buffer *scratch);

/* The part of `raw` that lies between two offsets into its decoded form. */
struct slice spelling_original(struct slice raw, size_t start, size_t end);
