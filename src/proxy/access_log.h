/* The access log's lines. */
#pragma once

#include "http/request.h"

/* On a worker, when the exchange ends. */
void access_log_write(const struct request *request);
