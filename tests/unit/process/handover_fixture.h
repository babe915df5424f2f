/* Plays the other process of an upgrade. */
#pragma once

#include "config/fixture.h"
#include "process/handover.h"

#define HEADING "headrace heritage 1\n"

/* As a predecessor that left these bytes. Returns the report's text. */
const char *fixture_hand_over(struct slice bytes);

/* Starts a shell script as the successor, with the records as its input. Returns its output. */
struct slice fixture_successor(const char *script);

/* The records that an upgrade would write now. */
static inline struct slice fixture_saved(void)
{
    return fixture_successor("cat");
}
