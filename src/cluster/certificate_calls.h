/* What attempts ask of the store. Each waits on its helper thread while the control thread makes the call. */
#pragma once

#include "acme/sharing.h"

extern const struct sharing calls_sharing;

/* On the control thread, before the first call. */
void calls_start(void);

/* Whether a reading or writing of files has failed since this was last asked. On the control thread. */
bool calls_take_doubt(void);
