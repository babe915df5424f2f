/* What the proxy knows of gRPC, whose clients read a call's outcome from fields and not from the status. */
#pragma once

#include "http/error.h"
#include "http/head.h"

/* Adds grpc-status and grpc-message to a response's head or trailers. Not for HTTP_OK. */
void grpc_add_status(struct head *head, enum http_error error);
