/* Calls on files and descriptors that may block. Not for workers. */
#pragma once

#include "base/arena.h"

/* Returns how much was written; if that is not all, errno says why. */
size_t file_write(int fd, struct slice bytes);

/* Opens or creates a log. A FIFO that nobody reads is an error, not a wait. -1 with errno set. */
int file_open_log(const char *path);

/* Whether file_open_log would succeed, without creating anything. False with errno set. */
bool file_could_open_log(const char *path);

/* Reads a small file, such as one under /proc, and ends it with a NUL. Empty if it cannot be read. */
struct slice file_read_small(const char *path, char *room, size_t size);

/* A regular file of at most that size, with a NUL after it. NO_SLICE with errno set. */
struct slice file_read_whole(struct arena *arena, const char *path, size_t most_bytes);

/* Closes a descriptor unless it is negative, and leaves errno alone. */
void file_close(int fd);
