/* A real client and exchange over a socket pair, in front of routes that a test makes up. */
#pragma once

#include "dispatch/dispatch.h"
#include "unit.h"

/* Its answer is a 200 whose body is the request line and fields that it was sent, and then the body's length.
 */
extern const struct handler echo_handler;

/* Of every route. */
extern struct route_settings fixture_settings;

/* A route for paths that start with `prefix`, which answers by `handler` behind a chain of these filters. An
 * earlier route wins. */
void fixture_route(const char *prefix, const struct handler *handler, const struct filter_methods *methods,
                   size_t count);

/* Likewise, behind filters that have been compiled. */
void fixture_route_behind(const char *prefix, const struct handler *handler, const struct filter *chain);

/* Returns the socket of one more client. */
int fixture_connect(void);

/* Connects at the first call. Returns what has come back once the loop has nothing more to do. */
const char *fixture_ask(const char *request);

/* Closes the client's socket, and runs the loop until the proxy has closed its own. */
void fixture_hang_up(void);

void fixture_run_loop(void);

/* Calls that once in each turn, until it returns false. */
void fixture_run_while(bool (*goes_on)(void));

#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "no \"%s\" in: %s", part, text)
#define ASSERT_LACKS(text, part) ck_assert_msg(!strstr(text, part), "\"%s\" in: %s", part, text)
