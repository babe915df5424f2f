/* Memory for a library that would abort, or corrupt its state, if it were refused. Any thread. */
#pragma once

#include <stddef.h>

/* realloc, but it waits until there is memory. That stalls the thread, so it suits only what is rare and
 * small. A size of 0 frees. */
void *realloc_blocking(void *block, size_t size);
