/*
 * Credentials that this thread has verified lately, because verifying costs many times a proxied request.
 * Each thread has a cache of its own, bounded in entries and in bytes, which is freed when the thread ends.
 * Anything may be forgotten at any time.
 */
#pragma once

#include "base/slice.h"

/* Any thread. Names one verifier in one state: take a new one when its keys or its rules change. Never 0. */
uint64_t credential_cache_new_verifier(void);

/* The value that was kept, or NO_SLICE. It is unaligned, and valid until this thread's next
 * credential_cache_add. */
struct slice credential_cache_find(uint64_t verifier, struct slice credential);

/* Copies both slices. `value` may be empty, but may not come from credential_cache_find. */
void credential_cache_add(uint64_t verifier, struct slice credential, struct slice value);
