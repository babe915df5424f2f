/* Cuts a file's bytes into headers and keys. */
#pragma once

#include "config/loader.h"

/* An `include` line. The pattern is valid until more is read. */
struct include {
    struct slice pattern;
    struct origin origin;
};

/* Gives a source its bytes, in which continued lines are later joined in place. */
void lines_start(struct loader *loader, struct source *source, char *bytes, size_t length);

/* Reads on, and stops after the next `include`. False at the end of the file. */
bool lines_read_to_include(struct loader *loader, struct source *source, struct include *include);
