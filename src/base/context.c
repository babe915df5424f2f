#include "base/context.h"

_Thread_local struct context this_thread;

/* Written only before main. */
static struct context_slot *slots;

void context_declare(struct context_slot *slot)
{
    size_t alignment = _Alignof(max_align_t), end = slots ? slots->offset + slots->size : 0;

    ASSERT(!slot->stop || slot->stage);
    slot->offset = (end + alignment - 1) / alignment * alignment;
    slot->next = slots;
    slots = slot;
    ASSERT(slot->offset + slot->size <= CONTEXT_SLOT_BYTES);
}

void context_start(struct loop *loop)
{
    this_thread.loop = loop;
    for (const struct context_slot *slot = slots; slot; slot = slot->next)
        if (slot->start)
            slot->start();
}

void context_stop(void)
{
    for (enum context_stage stage = STOP_REQUESTS; stage <= STOP_MEMORY; stage++)
        for (const struct context_slot *slot = slots; slot; slot = slot->next)
            if (slot->stop && slot->stage == stage && (this_thread.loop || !slot->start))
                slot->stop();
}
