/* Loading a config from text. Each test has a process, and thus a folder and a report, of its own. */
#pragma once

#include "config/config.h"
#include "unit.h"

#define WEB "[listener web]\nbind = :8080\n"

/* An empty folder that is the working directory from the first call on, and is removed at exit. */
const char *fixture_folder(void);

/* Creates the folders on the way. */
void fixture_write(const char *path, struct slice bytes);

/* Lives until the process ends. */
struct arena *fixture_arena(void);

/* Each of these replaces the report. The last two write proxy.ini, and the last asserts that it is good. */
const struct config *fixture_load_path(const char *path);
const struct config *fixture_load(struct slice bytes);
const struct config *fixture_load_good(const char *text);

/* Without the final newline, and with the folder left out of paths. */
const char *fixture_report(void);
