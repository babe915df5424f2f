#pragma once

#include <time.h>

#include "base/slice.h"

enum { DATE_BYTES = sizeof "Sun, 06 Nov 1994 08:49:37 GMT" };

/* The result lies in `room`. */
struct slice date_format(time_t time, char room[DATE_BYTES]);

/* The present, for a Date field. It lies in this thread's cache, which keeps its place and length. */
struct slice date_now(void);

/* Reads any of the three forms of RFC 9110. */
bool date_parse(struct slice text, time_t *time);
