/* Finding the known word that a wrong one was probably meant to be. */
#pragma once

#include "base/slice.h"

/* Set `written`, offer every candidate, and read `nearest`, whose data is NULL if none came close. */
struct suggestion {
    struct slice written, nearest;
    size_t distance;
};

/* Keeps the slice. Of equally near candidates the first wins. */
void suggestion_offer(struct suggestion *suggestion, struct slice candidate);
