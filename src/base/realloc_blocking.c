#include "base/realloc_blocking.h"

#include <poll.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"

enum { PAUSE_MS = 1 };

void *realloc_blocking(void *block, size_t size)
{
    void *resized;

    if (!size) {
        free(block);
        return NULL;
    }
    while (!(resized = realloc(block, size))) {
        memory_drop_cache();
        log_folded(LEVEL_ERROR,
                   "a thread is waiting for memory; raise the process's limit, or lower max_memory");
        poll(NULL, 0, PAUSE_MS);
    }
    return resized;
}
