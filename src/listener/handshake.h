/* TLS for listeners: from their settings to a client that is ready to be greeted. */
#pragma once

#include "config/config.h"
#include "tls/terminator.h"

/* Blocks. NULL for a plain listener. */
const struct terminator *handshake_compile(struct arena *arena, const struct config *config,
                                           const struct listener_config *listener, struct report *report);

/* A new client's `task.run`, behind a gate that has a terminator. The input may hold bytes already. */
void handshake_run(struct task *task);
