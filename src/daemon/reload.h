/* Reading the config again, and reopening the logs, while the daemon serves on. On the control thread. */
#pragma once

#include "admin/command.h"
#include "daemon/generation.h"

/* Once the first generation is being served. Keeps the pointer. */
void reload_start(const struct source *source);

/* For a stop. No reload commits after this, and those who wait for one to begin are told to ask again. */
void reload_stop(void);

/*
 * Requests during a reload merge into one more, so the waiter, which may be NULL, gets the result of a reload
 * that started after it asked.
 */
void reload_request(struct command_waiter *waiter);

void reload_reopen_logs(void);

/* During an upgrade, requests wait: for this process to resume, or to be forwarded to its successor. */
void reload_suspend(void);
void reload_resume(void);
void reload_forward(pid_t successor);

/* Whether a helper thread is still reading a config or opening logs. */
bool reload_is_busy(void);
