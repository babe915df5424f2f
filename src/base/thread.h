#pragma once

#include <pthread.h>
#include <stdbool.h>

/* The name, of at most 15 bytes, shows in top and ps. False with errno set. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* For a thread that may be stuck in a system call. False if it was left running. */
bool thread_join_within(pthread_t thread, unsigned seconds);
