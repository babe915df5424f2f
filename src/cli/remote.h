/* The commands that a running daemon carries out. */
#pragma once

#include "cli/options.h"

/* Sends the command, waits for the result and prints it. Returns the exit status. */
int remote_run(const struct options *options);
