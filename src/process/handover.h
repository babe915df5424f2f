/*
 * What a process leaves to its successor in an upgrade: a list of named records in an anonymous file, which
 * only those two can read, so a record may be secret. On the control thread.
 *
 *     headrace heritage VERSION \n
 *     NAME DESCRIPTOR LENGTH \n BYTES         for each record; DESCRIPTOR is - if it has none
 *
 * The successor may be older or newer, and skips names that it does not know. The version changes only when a
 * known record changes meaning. A module declares each kind of record once, beside the state that it holds:
 *
 *     HANDOVER_KIND(pid_file_kind, .name = "pid_file", .save = save, .restore = restore)
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/report.h"

/* The records that are being written. */
struct handover;

struct handover_record {
    int fd; /* or -1 */
    struct slice value;
};

struct handover_kind {
    const char *name; /* one word */

    /* In the old process, which may yet have to serve on. Calls handover_add for each record, if any. */
    void (*save)(struct handover *handover);

    /*
     * In the new process, for each record, before the config is read or any thread starts. Takes over the
     * descriptor; the value is wiped afterwards. An error in the report makes the upgrade fail.
     */
    void (*restore)(struct handover_record record, struct report *report);

    /* Optional. In the old process, once the successor serves: gives up what only one of them may have. */
    void (*release)(pid_t successor);

    /* Optional. Kinds are written by rank and then by name, so the file does not depend on the linker. */
    unsigned rank;
    struct handover_kind *next;
};

/* Before main. Keeps the pointer. */
void handover_register(struct handover_kind *kind);

#define HANDOVER_KIND(variable, ...)                                   \
    static struct handover_kind variable = {__VA_ARGS__};              \
    __attribute__((constructor)) static void register_##variable(void) \
    {                                                                  \
        handover_register(&(variable));                                \
    }

/* For `save`: a record of its own kind. `fd` may be -1, and stays the caller's, and open. */
void handover_add(struct handover *handover, int fd, struct slice value);

/* For a `save` that ran out of memory. The upgrade fails. */
void handover_fail(struct handover *handover);

/* The old process. */

/*
 * Saves every kind, and starts `program` with the records, their descriptors and `channel`, on which it is to
 * report. Returns its id, or -1 with errno set.
 */
pid_t handover_spawn(const char *program, char **arguments, int channel);

void handover_release(pid_t successor);

/* The new process. */

/* Restores every record. Before any thread starts. Does nothing in a process that is not a successor. */
void handover_receive(struct report *report);

/* The channel to the predecessor, or -1 once it is closed or if there was none. */
int handover_channel(void);
void handover_close_channel(void);
