/* What a reload changes, in words. It names keys and never their values, which may be secret. */
#pragma once

#include "config/config.h"

/* Any thread. Appends a bounded number of lines, in time linear in the two configs. */
void changes_describe(struct buffer *text, const struct config *old, const struct config *next);
