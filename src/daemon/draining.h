/* The `drain` and `undrain` commands, whose marks outlive an upgrade. On the control thread. */
#pragma once

#include "base/buffer.h"

/* Says in `text` what was done, or why nothing was. */
bool draining_set(const char *upstream_name, const char *address, bool drained, struct buffer *text);
