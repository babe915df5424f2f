/* Media types by file extension: the system's, over a few that every site needs. */
#pragma once

#include "base/table.h"

/* Blocks. Does nothing to a table that is already loaded. */
void media_types_load(struct table *types, struct arena *arena);

/* Those few alone, which are the same on every machine. */
void media_types_load_common(struct table *types, struct arena *arena);

struct slice media_type_of(const struct table *types, struct slice path, struct slice if_unknown);
