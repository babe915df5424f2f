#include "base/thread.h"

#include <errno.h>
#include <time.h>

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    int error = pthread_create(thread, NULL, run, argument);

    if (error) {
        errno = error;
        return false;
    }
    pthread_setname_np(*thread, name);
    return true;
}

bool thread_join_within(pthread_t thread, unsigned seconds)
{
    struct timespec until;

    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += seconds;
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}
