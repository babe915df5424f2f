/* One worker's hold on a config. Requests pin it, not connections, so the next request sees a new config. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

struct config_ref {
    _Alignas(CACHE_LINE) const struct runtime_config *runtime;
    size_t pins;
    void (*unpinned)(struct config_ref *ref); /* called on the worker when the last pin goes */
};

static inline struct config_ref *config_pin(struct config_ref *ref)
{
    ref->pins++;
    return ref;
}

static inline void config_unpin(struct config_ref *ref)
{
    if (--ref->pins == 0)
        ref->unpinned(ref);
}
