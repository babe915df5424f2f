#include "loop/slot.h"

size_t worker_count = 1;
_Thread_local size_t thread_slot;
