/* A route's filters, in the order of their work. NULL is the empty chain. */
#pragma once

#include "dispatch/filter.h"

const struct filter *chain_compile(const struct filter_source *source);

/* Makes the edits that a request's head would get if every guard let it pass. An edit too may refuse it. */
enum http_error chain_rehearse(const struct filter *chain, struct request *request);
