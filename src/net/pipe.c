#include "net/pipe.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/context.h"
#include "base/memory.h"
#include "loop/timer.h"

enum { PIPE_BYTES = 1 << 20, IDLE_MS = 5000 };

struct pipes {
    struct pipe *idle;
    size_t open_count;
    struct timer idle_timer;
};

static void on_idle(struct timer *timer);
CONTEXT_SLOT(struct pipes, own_pipes, .stop = pipes_close_idle, .stage = STOP_POOLS)

struct pipe *pipe_take(void)
{
    struct pipe *pipe = own_pipes()->idle;
    int fds[2];

    if (pipe) {
        own_pipes()->idle = pipe->next;
        return pipe;
    }
    if (own_pipes()->open_count == PIPES_PER_THREAD || !(pipe = memory_take(sizeof *pipe)))
        return NULL;
    if (pipe2(fds, O_NONBLOCK | O_CLOEXEC) != 0) {
        memory_give(pipe, sizeof *pipe);
        return NULL;
    }
    /* Past the user's quota this fails, and the pipe works at its usual size. */
    fcntl(fds[0], F_SETPIPE_SZ, PIPE_BYTES);
    *pipe = (struct pipe){.read_fd = fds[0], .write_fd = fds[1]};
    own_pipes()->open_count++;
    return pipe;
}

static void destroy(struct pipe *pipe)
{
    close(pipe->read_fd);
    close(pipe->write_fd);
    memory_give(pipe, sizeof *pipe);
    own_pipes()->open_count--;
}

void pipe_give(struct pipe *pipe)
{
    if (!pipe)
        return;
    if (pipe->length) {
        destroy(pipe);
        return;
    }
    pipe->next = own_pipes()->idle;
    own_pipes()->idle = pipe;
    own_pipes()->idle_timer.expire = on_idle;
    timer_start(&own_pipes()->idle_timer, IDLE_MS);
}

void pipes_close_idle(void)
{
    while (own_pipes()->idle)
        destroy(pipe_take());
    timer_stop(&own_pipes()->idle_timer);
}

static void on_idle(struct timer *timer)
{
    (void)timer;
    pipes_close_idle();
}
