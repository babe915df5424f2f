/* Turns text into the member that its key declares. */
#pragma once

#include "config/loader.h"

/* Sets the key's member or, after slot->last, adds to it. An error leaves the member as it was. */
void values_store(struct loader *loader, struct section *section, const struct key *key,
                  struct row_state *state, struct slice text, struct origin origin);
