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
#define HANDOVER_VARIABLE "HEADRACE_UPGRADE"

/* The writing side. */
struct handover {
    struct buffer records;
    posix_spawn_file_actions_t actions; /* keep the records' descriptors open in the successor */
};

void handover_init(struct handover *handover);

/* `fd` may be -1. It must stay open until the successor has started. */
void handover_add(struct handover *handover, const char *name, int fd, struct slice value);

/* Returns the file, which the actions pass on too, or -1 with errno set. */
int handover_seal(struct handover *handover);
void handover_free(struct handover *handover);

/* The reading side. A zeroed record stands before the first. */
struct handover_record {
    int fd; /* a duplicate that the caller owns, or -1 */
    struct slice value;
};

/* Before any thread starts. Does nothing in a process that is not a successor. */
void handover_receive(struct report *report);

/* The channel to the predecessor, or -1 once it is forgotten or if there was none. */
int handover_channel(void);

/* Moves on to the next record of that name. */
bool handover_next(const char *name, struct handover_record *record);

/* Reports an error if handover_next had to skip a record. */
void handover_check(struct report *report);

/* Wipes the records, and closes their descriptors and the channel. */
void handover_forget(void);
