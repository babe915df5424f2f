/* nghttp2's memory, from this thread's free lists. */
#pragma once

#include <nghttp2/nghttp2.h>

nghttp2_mem http2_allocator(void);
