/* The pid file. It stays open, so an upgrade can rewrite it without privileges. On the control thread. */
#pragma once

#include <sys/types.h>

#include "config/config.h"

/* Opens the file, if there is one, and leaves its contents alone. A successor keeps the predecessor's. */
void pid_file_open(const struct setting *path, struct report *report);

void pid_file_write(pid_t pid);

/* Removes the file, or else empties it, if the last pid that was written here is our own. */
void pid_file_close(void);
