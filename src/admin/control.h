/*
 * The control socket, on the control thread. A connection carries one command: its words, each ended by a
 * NUL, and then one more NUL. The answer is "VERDICT LENGTH\n", with the number of an enum command_result,
 * and the text.
 */
#pragma once

#include "admin/command.h"
#include "config/config.h"
#include "process/handover.h"

#define CONTROL_DEFAULT_FOLDER "/run/headrace"
#define CONTROL_DEFAULT_SOCKET CONTROL_DEFAULT_FOLDER "/control.sock"

enum { CONTROL_REQUEST_BYTES = 4096, CONTROL_RESULT_MS = 120000 };

/* Listens, or takes the predecessor's socket. Commands wait in its queue until control_start. */
void control_open(const struct global_config *global, struct report *report);

/* The socket and its file are this process's from here on. */
void control_start(void);

void control_save(struct handover *handover);

/* Stops listening, and removes the file unless another process has it. Commands under way are answered. */
void control_close(bool handed_over);

/* Whether an answer has yet to be sent. */
bool control_is_busy(void);

/* Closes the connections that are left. */
void control_finish(void);
