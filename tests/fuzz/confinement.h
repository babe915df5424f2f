/*
 * Keeps a fuzzed config from reaching the machine. While confined, files outside the scratch folder are
 * absent, no name, user or group is looked up, and the environment is made up. Writing a file or making a
 * socket aborts.
 */
#pragma once

void confinement_begin(void);
void confinement_end(void);
