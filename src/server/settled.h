/* The [global] keys that only a restart can change. Their values at start pass from process to process. */
#pragma once

#include "config/config.h"
#include "server/heritage.h"

/* Once, on the control thread, with the first config. */
void settled_init(const struct global_config *global);

/* Any thread, after that. Warns of each that differs. */
void settled_check(const struct global_config *global, struct report *report);

void settled_bequeath(struct will *will);
