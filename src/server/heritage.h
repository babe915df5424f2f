/*
 * What a process leaves to its successor in an upgrade: a list of named records in an anonymous file, which
 * only those two can read, so a record may be secret. On the control thread.
 *
 *     headrace heritage VERSION \n
 *     NAME DESCRIPTOR LENGTH \n BYTES         for each record; DESCRIPTOR is - if it has none
 *
 * A reader skips names that it does not know. The version changes only when a known record changes meaning.
 */
#pragma once

#include <spawn.h>

#include "base/buffer.h"
#include "base/report.h"

/* Holds "HERITAGE CHANNEL", two descriptors. The successor reports on the second. */
#define HERITAGE_VARIABLE "HEADRACE_UPGRADE"

/* The writing side. */
struct will {
    struct buffer records;
    posix_spawn_file_actions_t actions; /* keep the records' descriptors open in the successor */
};

void will_init(struct will *will);

/* `fd` may be -1. It must stay open until the successor has started. */
void will_add(struct will *will, const char *name, int fd, struct slice value);

/* Returns the file, which the actions pass on too, or -1 with errno set. */
int will_seal(struct will *will);
void will_free(struct will *will);

/* The reading side. A zeroed record stands before the first. */
struct heritage_record {
    int fd; /* a duplicate that the caller owns, or -1 */
    struct slice value;
};

/* Before any thread starts. Does nothing in a process that is not a successor. */
void heritage_receive(struct report *report);

/* The channel to the predecessor, or -1 once it is forgotten or if there was none. */
int heritage_channel(void);

/* Moves on to the next record of that name. */
bool heritage_next(const char *name, struct heritage_record *record);

/* Reports an error if heritage_next had to skip a record. */
void heritage_check(struct report *report);

/* Wipes the records, and closes their descriptors and the channel. */
void heritage_forget(void);
