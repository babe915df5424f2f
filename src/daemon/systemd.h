/* What systemd is told. On the control thread; without systemd it does nothing. */
#pragma once

#include <sys/types.h>

/* Before any thread starts. */
void systemd_init(void);

/* This process is now the service. It feeds the watchdog as long as every worker makes progress. */
void systemd_begin(void);

void systemd_notify_reloading(void);
void systemd_notify_ready(const char *status);

/* After either, this process says no more. */
void systemd_notify_stopping(void);
void systemd_notify_successor(pid_t pid);
