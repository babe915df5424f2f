/* From a request's target to a name within a folder. */
#pragma once

#include <limits.h>

#include "base/slice.h"

enum file_path_kind {
    FILE_PATH_GOOD,
    FILE_PATH_IMPOSSIBLE, /* no file is called that: it is too long, or a name holds an encoded slash */
    FILE_PATH_HIDDEN,     /* it holds a NUL, or a name other than .well-known that starts with a dot */
};

/* `path` is decoded, without the query or any leading or repeated slash, and lies in `room`. */
enum file_path_kind file_path_from_target(struct slice target, char room[PATH_MAX], struct slice *path);
