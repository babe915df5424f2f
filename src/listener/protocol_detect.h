/* Tells from a client's first bytes which version of HTTP it speaks. */
#pragma once

#include "loop/task.h"

/* A new client's `task.run`, behind an entrance's door. The input may hold bytes already. */
void protocol_detect_run(struct task *task);
