/* An upstream made from text, on a thread that is its one worker. Nothing connects, and time stands still. */
#pragma once

#include "unit.h"
#include "upstream/state.h"

/* The server that tests know by this number, which is its port. */
#define SERVER(number, options) "server = 127.0.0.1:" #number " " options "\n"
#define TWO_SERVERS SERVER(1, "") SERVER(2, "")

/* From the lines of its section. It lives until the test's process ends. */
const struct upstream *sample_upstream(const char *settings);

struct server *sample_server(const struct upstream *upstream, unsigned number);

/* Fails as many requests as it takes. */
void sample_eject(const struct upstream *upstream, unsigned number);

void sample_pass_ms(uint64_t elapsed_ms);
