/* The pid file. It stays open, so an upgrade can rewrite it without privileges. On the control thread. */
#pragma once

#include "config/config.h"
#include "process/handover.h"

/* Opens the file, if there is one, or takes the predecessor's. Leaves its contents alone. */
void pid_file_open(const struct setting *path, struct report *report);

void pid_file_write(pid_t pid);
void pid_file_save(struct handover *handover);

/* Removes the file, or else empties it, if the last pid that was written here is our own. */
void pid_file_close(void);
