/* Linked into a sanitized build, whose resident size says more about the sanitizer than about the program.
 * Keeps the bytes of live heap in the file that HEADRACE_GAUGE names. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { INTERVAL_US = 50000 };

size_t __sanitizer_get_current_allocated_bytes(void);

static int fd;

static void *keep_writing(void *unused)
{
    uint64_t bytes;

    do {
        usleep(INTERVAL_US);
        bytes = __sanitizer_get_current_allocated_bytes();
    } while (pwrite(fd, &bytes, sizeof bytes, 0) == sizeof bytes);
    warn("gauge");
    abort();
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("HEADRACE_GAUGE");
    sigset_t all, usual;
    pthread_t thread;

    if (!path)
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    if ((fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) < 0 ||
        pthread_create(&thread, NULL, keep_writing, NULL) != 0)
        err(1, "%s", path);
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}
