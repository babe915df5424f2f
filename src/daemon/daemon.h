/* The control thread: start-up, signals and the stop. */
#pragma once

#include "daemon/generation.h"

/*
 * Serves until told to stop. Returns the exit status, having explained a failure on standard error. An
 * upgrade repeats `arguments`, which are main's.
 */
int daemon_run(const struct source *source, char **arguments);
