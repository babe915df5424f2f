/* A value's quotes, comments and ${NAME}. */
#pragma once

#include "config/loader.h"

/* The first # or ; that follows a blank, or NULL. */
const char *text_find_comment(struct slice text);

/* Names the first character that only looks like a blank, a quote or a dash, or returns NULL. */
const char *text_find_lookalike(struct slice text);

/* Without the blanks and invisible characters at either end. */
struct slice text_trim(struct slice text);

/* What `raw` says, valid until the next call. NO_SLICE after an error. */
struct slice text_read_value(struct loader *loader, const struct key *key, struct slice raw,
                             struct origin origin);
