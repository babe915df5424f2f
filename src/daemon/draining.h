/* The `drain` and `undrain` commands. On the control thread. */
#pragma once

#include "process/handover.h"

/* Says in `text` what was done, or why nothing was. */
bool draining_set(const char *upstream_name, const char *address, bool drained, struct buffer *text);

void draining_save(struct handover *handover);

/* Before the first config is committed. */
void draining_restore(struct report *report);
