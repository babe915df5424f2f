/* HTTP/2 in the server's role. */
#pragma once

#include "client/client.h"

/* How a client's preface starts. No HTTP/1 request starts so. */
#define HTTP2_PREFACE_LINE "PRI * HTTP/2.0\r\n"

/* A client's `task.run`, with the preface still unconsumed: hands each request to the listener as a stream.
 */
void http2_serve(struct task *task);
