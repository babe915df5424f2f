/* One request from its head to its log line: joins a client's stream to a dispatch. */
#pragma once

#include "proxy/http_listener.h"

/* The `serve` of an http_listener. The task that it returns has been woken. */
struct task *exchange_serve(struct client *client, struct stream *stream);
