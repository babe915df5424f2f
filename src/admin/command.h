/* How a command to the daemon ended, and those who wait to hear it. On the control thread. */
#pragma once

#include "base/list.h"
#include "base/slice.h"

enum command_result {
    COMMAND_DONE,
    COMMAND_FAILED,
    COMMAND_ASK_AGAIN, /* nothing was done, because the control socket is changing hands */
};

/* To stop waiting, remove `link`. The text is whole lines, valid during the call. */
struct command_waiter {
    struct list link;
    void (*on_result)(struct command_waiter *command_waiter, enum command_result result, struct slice text);
};

/* Empties the list. */
static inline void command_waiters_answer(struct list *command_waiters, enum command_result result,
                                          struct slice text)
{
    for (struct list *link; (link = list_shift(command_waiters));) {
        struct command_waiter *command_waiter = CONTAINER_OF(link, struct command_waiter, link);
        command_waiter->on_result(command_waiter, result, text);
    }
}
