/* The threads that serve clients, each with its own loop and context. Called on the control thread. */
#pragma once

#include "config/config.h"

/* Starts worker_count of them. False with errno set. */
bool workers_start(void);

/* Once no client is left. */
void workers_stop(void);

/* Pins them to CPUs, or unpins them, as `pin_workers` says. */
void workers_pin(const struct global_config *global);

/* Has each in turn call function(argument), and waits for that. */
void workers_call(void (*function)(void *), void *argument);

/* Whether every worker has answered the last ping; if so, sends another. Does not wait. */
bool workers_ping(void);
