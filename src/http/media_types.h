/* Media types by file extension: the system's, over a few that every site needs. */
#pragma once

#include "base/table.h"

/* Blocks. Does nothing to a table that is already loaded. */
void media_types_load(struct table *types, struct arena *arena);

/* application/octet-stream if the extension is unknown. */
struct slice media_type_of(const struct table *types, struct slice path);
