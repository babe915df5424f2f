/* What systemd is told. On the control thread; without systemd it does nothing. */
#pragma once

#include <sys/types.h>

/* Before any thread starts. */
void notify_init(void);

/* This process is now the service: it may speak, and feeds the watchdog while every worker makes progress. */
void notify_begin(void);

void notify_reloading(void);
void notify_ready(const char *status);

/* After either, this process says no more. */
void notify_stopping(void);
void notify_successor(pid_t pid);
