#include "confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <netdb.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "scratch.h"

/* The fuzzer's own calls pass through the same wrappers. */
static _Thread_local bool confined;
static char folder[PATH_MAX];

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

WRAP(open);
WRAP(fopen);
WRAP(stat);
WRAP(access);
WRAP(glob);
WRAP(socket);
WRAP(getenv);
WRAP(getaddrinfo);
WRAP(getpwnam_r);
WRAP(getgrnam_r);

void confinement_begin(void)
{
    snprintf(folder, sizeof folder, "%s", scratch_path(""));
    confined = true;
}

void confinement_end(void)
{
    confined = false;
}

/* Only a name that starts with a dot leads up, and in a glob a backslash can stand before that dot. */
static bool is_hidden(const char *path)
{
    size_t length = strlen(folder) - 1;

    if (!confined || (strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') &&
                      !strstr(path, "/.") && !strstr(path, "/\\")))
        return false;
    errno = ENOENT;
    return true;
}

int __wrap_open(const char *path, int flags, ...)
{
    va_list arguments;

    ASSERT(!confined || !(flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)));
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return is_hidden(path) ? -1 : __real_open(path, flags, mode);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    ASSERT(!confined || !strpbrk(mode, "wa+"));
    return is_hidden(path) ? NULL : __real_fopen(path, mode);
}

int __wrap_stat(const char *path, struct stat *status)
{
    return is_hidden(path) ? -1 : __real_stat(path, status);
}

int __wrap_access(const char *path, int mode)
{
    return is_hidden(path) ? -1 : __real_access(path, mode);
}

int __wrap_glob(const char *pattern, int flags, int (*stops)(const char *, int), glob_t *matches)
{
    return is_hidden(pattern) ? GLOB_NOMATCH : __real_glob(pattern, flags, stops, matches);
}

int __wrap_socket(int family, int type, int protocol)
{
    ASSERT(!confined);
    return __real_socket(family, type, protocol);
}

char *__wrap_getenv(const char *name)
{
    static char port[] = "8080", bundle[PATH_MAX];

    if (!confined)
        return __real_getenv(name);
    if (strcmp(name, "SSL_CERT_FILE") != 0)
        return strcmp(name, "PORT") == 0 ? port : NULL;
    snprintf(bundle, sizeof bundle, "%s", scratch_path("site.pem"));
    return bundle;
}

int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **answers)
{
    (void)host, (void)port, (void)hints, (void)answers;
    return EAI_NONAME;
}

int __wrap_getpwnam_r(const char *name, struct passwd *entry, char *room, size_t size, struct passwd **found)
{
    (void)name, (void)entry, (void)room, (void)size;
    *found = NULL;
    return 0;
}

int __wrap_getgrnam_r(const char *name, struct group *entry, char *room, size_t size, struct group **found)
{
    (void)name, (void)entry, (void)room, (void)size;
    *found = NULL;
    return 0;
}
