/* The access log's lines. */
#pragma once

#include "config/config.h"
#include "request/request.h"

/* A compiled `format`. */
struct access_log;

/* NULL if the log is off. */
const struct access_log *access_log_compile(struct arena *arena, const struct log_config *config,
                                            struct report *report);

/* Whether lines need the request's `trace`. */
bool access_log_traces(const struct access_log *log);

/* Blanks out these parameters' values in the target and the Referer, once the request needs no more
 * forwarding. */
void access_log_redact(struct request *request, const struct setting *names);

/* On a worker, when the exchange ends. */
void access_log_write(const struct access_log *log, const struct request *request);
