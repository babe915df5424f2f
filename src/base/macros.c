#include "base/macros.h"

#include <stdio.h>
#include <stdlib.h>

void assertion_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "headrace: %s:%d: assertion failed: %s\n", file, line, condition);
    abort();
}
