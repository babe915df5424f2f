/* The main file and those it includes. Blocks. */
#pragma once

#include "config/loader.h"

/* An included file is read where its `include` stands, before the next line. */
void files_read(struct loader *loader, const char *path);
