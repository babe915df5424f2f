/* What the admin port answers. On the control thread. */
#pragma once

#include "http/stream.h"
#include "request/request.h"

/* The whole answer to an examined request, ready to be read. NULL if memory ran out. */
struct stream *admin_page_open(const struct request *request);
