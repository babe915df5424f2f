#include "loop/thread_index.h"

size_t worker_count = 1;
