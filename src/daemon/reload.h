/* The generation being served, and its replacement as one transaction. On the control thread. */
#pragma once

#include "admin/command.h"
#include "daemon/generation.h"

/* Binds and serves the first generation, which it takes over. The report gains its warnings, or why not. */
bool reload_begin_serving(const struct source *source, struct generation *first, struct report *report);

/*
 * Reads the config again off this thread. Requests during a reload merge into one more, so the petitioner,
 * which may be NULL, hears of a reload that started after it asked.
 */
void reload_request(struct command_waiter *command_waiter);

/* During an upgrade, requests wait: for this process to resume, or to be forwarded to its successor. */
void reload_suspend(void);
void reload_resume(void);
void reload_forward(pid_t successor);

void reload_reopen_logs(void);

/* Stops accepting, and has every connection end after its request. No reload commits after this. */
void reload_end_serving(void);

/* Whether a helper thread is still reading a config or opening logs. */
bool reload_is_busy(void);

/* Lets go of the last generation. */
void reload_finish(void);

const struct generation *reload_current(void);

/* How many reloads of this process ended that way. Before the first, the last counts as a success. */
uint64_t reload_count(bool succeeded);
bool reload_last_succeeded(void);
