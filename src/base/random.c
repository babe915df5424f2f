#include "base/random.h"

#include <errno.h>
#include <sys/random.h>

#include "base/macros.h"

void random_fill(void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = getrandom((char *)bytes + done, count - done, 0);
        ASSERT(got >= 0 || errno == EINTR);
        done += got > 0 ? (size_t)got : 0;
    }
}
