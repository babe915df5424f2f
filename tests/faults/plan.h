/*
 * Decides which call fails. The plan lies in the file that HEADRACE_FAULTS names, which injector.py also
 * maps, so a walk goes on from round to round and from process to process.
 *
 * A point is a call stack and how often the round has passed there. Each round fails the first point that has
 * not failed before. Unlike a count of calls, that misses none when threads race or caches warm up.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum fault {
    FAULT_NONE,
    FAULT_MEMORY,   /* an allocation of ours, or that we make for libev, nghttp2 or jansson */
    FAULT_LIBRARY,  /* an allocation of OpenSSL */
    FAULT_SHORTAGE, /* the kernel lacks memory, descriptors, ports or threads; or a disk cannot be read */
    FAULT_BREAKAGE, /* a connection is reset */
    FAULT_STUTTER,  /* a socket is not ready after all, or moves fewer bytes */
    FAULT_DISK,     /* the disk is full */
};

/* Whether the call that is being made must fail. Any thread. */
bool plan_strikes(enum fault fault, const char *call);

/* The same inside a library that names its own place in place of a stack. */
bool plan_strikes_at(enum fault fault, const char *file, int line);

int64_t plan_calendar_shift_s(void);
