/* Whether the account that the daemon has become could still read its config. */
#pragma once

#include "daemon/generation.h"

/* Blocks. Warns of each file that a reload could not read, and of each log that it could not open. */
void file_access_check(const struct generation *generation, struct report *report);
