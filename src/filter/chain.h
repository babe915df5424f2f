/* A route's filters, in the order of their work. NULL is the empty chain. */
#pragma once

#include "dispatch/filter.h"
#include "dispatch/handler.h"

const struct filter *chain_compile(const struct filter_source *source);

/* The stream that answers a request: the handler's, behind the filters. NULL sets `error`. */
struct stream *chain_open(const struct filter *chain, const struct handler *handler, struct request *request,
                          struct task *owner, enum http_error *error);

/* The answer for an error of the proxy's own. NULL if memory ran out. */
struct stream *chain_present(const struct filter *chain, enum http_error error);

void chain_amend(const struct filter *chain, const struct request *request, struct head *response);

/* Leaves nothing in the request that points into the chain. */
void chain_let_go(const struct filter *chain, struct request *request);

/* Makes the edits that a request would get if every guard let it pass. An edit too may refuse it. */
enum http_error chain_rehearse(const struct filter *chain, struct request *request);
