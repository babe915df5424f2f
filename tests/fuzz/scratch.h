/* A private temporary folder, made when first needed and removed at exit. */
#pragma once

#include "daemon/generation.h"

/* Valid until the next call. An empty name gives the folder, with a final slash. */
const char *scratch_path(const char *name);

void scratch_write(const char *name, struct slice text);

/* Writes proxy.ini, and loads it as `headrace check` does. It must be free of errors. */
struct generation *scratch_load(struct slice text);

/* Writes page.txt, long.txt, users (ann:secret) and keys.json, for configs to name. */
void scratch_furnish(void);
