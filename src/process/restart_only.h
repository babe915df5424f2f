/* The [global] keys that only a restart can change. Their values at start pass from process to process. */
#pragma once

#include "config/config.h"

/* Once, on the control thread, with the first config. A successor keeps the predecessor's values. */
void restart_only_init(const struct global_config *global);

/* Any thread, after that. Warns of each that differs. */
void restart_only_check(const struct global_config *global, struct report *report);
