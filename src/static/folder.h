/* Opens what lies within a folder, and nothing else. Every call may block. */
#pragma once

#include <sys/stat.h>

/* Opened anew for each use, so that a link to it can be switched. */
struct folder {
    const char *path;
    int fd;
};

/* These three return -1 and set errno, which is EXDEV for a name that leads out of the folder. */
int folder_enter(struct folder *folder, const char *path);

/* Looks without opening, so that no FIFO or device notices. */
int folder_examine(const struct folder *folder, const char *name, struct stat *status);

/* A descriptor for reading what was examined and found to be a regular file. */
int folder_open_file(const struct folder *folder, const char *name, struct stat *status);

void folder_leave(struct folder *folder);
