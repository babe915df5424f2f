/* The syntax of request targets and authorities. */
#pragma once

#include "base/slice.h"

/* No blank and no control character. All else passes, since clients send it and backends expect it. */
bool target_is_clean(struct slice target);

/* Splits `http://authority/rest`; `rest` may be empty or start with `?`. False for any other form. */
bool target_split_absolute(struct slice target, struct slice *authority, struct slice *rest);

/* Dots may be spelt %2e. The path starts with a slash. */
bool path_has_dot_segment(struct slice path);

/* Writes the path without dot segments to `out`, which has room for the original, and returns the length. */
size_t path_resolve_dots(struct slice path, char *out);

/* Takes the next segment off a path, passing over repeated slashes. False at the end. */
bool path_next_segment(struct slice *path, struct slice *segment);

/* Writes to `out`, which has room for the original, and returns the length. A stray % stays as it is. */
size_t percent_decode(struct slice text, char *out);

/* The host of HOST[:PORT], less a final dot but with an IPv6 address's brackets. False if malformed. */
bool authority_host(struct slice authority, struct slice *host);
