/* How a command to the daemon ended, and those who wait to hear it. On the control thread. */
#pragma once

#include "base/list.h"
#include "base/slice.h"

enum verdict_kind {
    VERDICT_DONE,
    VERDICT_FAILED,
    VERDICT_ASK_AGAIN, /* nothing was done, because the control socket is changing hands */
};

/* To stop waiting, remove `link`. The text is whole lines, valid during the call. */
struct petitioner {
    struct list link;
    void (*hear)(struct petitioner *petitioner, enum verdict_kind verdict, struct slice text);
};

/* Empties the list. */
static inline void verdict_announce(struct list *petitioners, enum verdict_kind verdict, struct slice text)
{
    for (struct list *link; (link = list_shift(petitioners));) {
        struct petitioner *petitioner = CONTAINER_OF(link, struct petitioner, link);
        petitioner->hear(petitioner, verdict, text);
    }
}
