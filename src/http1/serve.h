/* HTTP/1 in the server's role. */
#pragma once

#include "client/client.h"

/* A client's `task.run`: reads requests one after another, and hands each to the listener as a stream. */
void http1_serve(struct task *task);
