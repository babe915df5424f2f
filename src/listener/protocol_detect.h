/* Tells from a client's first bytes which version of HTTP it speaks. */
#pragma once

#include "loop/task.h"

/* A new client's `task.run`, if its listener is an http_listener. The input may hold bytes already. */
void protocol_detect_run(struct task *task);
