/* A relative path in a config starts at the folder of the file in which it is written. */
#pragma once

#include "base/arena.h"

/* The absolute folder that holds `file`, or the working directory if that is NULL or has no slash. */
const char *paths_folder_of(struct arena *arena, const char *file);

/* In both, a `path` that is absolute stays as it is. */
const char *paths_join(struct arena *arena, const char *folder, struct slice path);
const char *paths_absolute(struct arena *arena, struct slice path, const char *written_in);
