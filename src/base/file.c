#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

size_t file_write(int fd, struct slice bytes)
{
    size_t done = 0;

    while (done < bytes.length) {
        ssize_t count = write(fd, bytes.data + done, bytes.length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}

int file_open_log(const char *path)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0640);
}

bool file_could_open_log(const char *path)
{
    char folder[PATH_MAX];
    struct stat status;

    if (stat(path, &status) == 0) {
        errno = EISDIR;
        return !S_ISDIR(status.st_mode) && access(path, W_OK) == 0;
    }
    if (errno != ENOENT)
        return false;
    snprintf(folder, sizeof folder, "%s", path);
    return access(dirname(folder), W_OK | X_OK) == 0;
}

struct slice file_read_small(const char *path, char *room, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? 0 : read(fd, room, size - 1);
    size_t length = count < 0 ? 0 : (size_t)count;

    file_close(fd);
    room[length] = '\0';
    return (struct slice){room, length};
}

struct slice file_read_whole(struct arena *arena, const char *path, size_t most_bytes)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return NO_SLICE;
    errno = S_ISDIR(status.st_mode) ? EISDIR : S_ISREG(status.st_mode) ? EFBIG : EINVAL;
    if (!S_ISREG(status.st_mode) || (size_t)status.st_size > most_bytes)
        return NO_SLICE;

    char *bytes = ARENA_ARRAY(arena, char, (size_t)status.st_size + 1);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, bytes, (size_t)status.st_size);
    file_close(fd);
    return count < 0 ? NO_SLICE : (struct slice){bytes, (size_t)count};
}

void file_close(int fd)
{
    int error = errno;

    if (fd >= 0)
        close(fd);
    errno = error;
}
