/* The process's session-ticket keys: rotated, copied to the workers and handed on. On the control thread. */
#pragma once

#include "process/handover.h"

/* Before each config is served. The first call takes over a predecessor's keys, or makes new ones. */
void ticket_rotation_schedule(uint64_t period_ms);

/* Before the workers stop. */
void ticket_rotation_stop(void);

void ticket_rotation_save(struct handover *handover);
