#pragma once

#include <stddef.h>

/* Fit for keys. It is a system call, and waits only in the first moments after boot. */
void random_fill(void *bytes, size_t count);
