/* What all targets share. Each fuzz_NAME.c defines the two functions below, and states its oracles with
 * ASSERT. */
#pragma once

#include "base/macros.h"
#include "base/slice.h"

/* Runs once, before the first input. */
void fuzz_prepare(void);

/* Afterwards, budget_own_bytes must be what it was before. */
void fuzz_one(struct slice input);

/* Takes what precedes the next "@@" off `rest`, which is NO_SLICE after the last part. Later parts are empty.
 */
struct slice fuzz_next_part(struct slice *rest);

/* A copy with nothing after it, so that AddressSanitizer sees a read past its end. */
struct slice fuzz_isolate(struct slice text);
void fuzz_release(struct slice copy);

bool fuzz_is_json(struct slice text);
