/* One request from its head to its log line: joins a client's stream to the stream that answers it. */
#pragma once

#include "proxy/runtime_config.h"

/* The `serve` of an entrance's door. */
struct task *exchange_serve(struct client *client, struct stream *stream);
