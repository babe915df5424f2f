/* The TLS handshake of a new client. On a worker. */
#pragma once

#include "loop/task.h"

/* A new client's `task.run`, if its listener has a terminator. The input may hold bytes already. */
void handshake_run(struct task *task);
