/* The one list of errors and warnings that reading and compiling a config adds to. */
#pragma once

#include "base/buffer.h"

/* Further errors, or warnings, are only counted. This bounds the search for repeats, and what a file that is
 * no config at all can make us print. */
enum { REPORT_MOST_LINES = 1000 };

/* Where something was written. Line 0 stands for the whole file, and a NULL file for a built-in default. */
struct origin {
    const char *file;
    unsigned line;
};

/* Zeroed, it is empty. A report that memory cut short still counts every error. */
struct report {
    struct buffer text; /* lines of "FILE:LINE: what is wrong; what to do" */
    unsigned errors, warnings;
};

/* A line that is already in the report is not added again, so an inherited setting is blamed once. */
void report_error(struct report *report, struct origin origin, const char *format, ...) PRINTF_LIKE(3, 4);
void report_warning(struct report *report, struct origin origin, const char *format, ...) PRINTF_LIKE(3, 4);

/* Writes each line to the error log, at its own level. */
void report_log(const struct report *report);

void report_free(struct report *report);
