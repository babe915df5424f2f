/*
 * Listening sockets that this process was given: by systemd for good, or by its predecessor, whose they
 * remain until it hands over. Ports use duplicates of them. On the control thread.
 */
#pragma once

#include "server/generation.h"
#include "server/heritage.h"

struct passed_socket {
    struct passed_socket *next;
    struct address address;
    int fd;
    bool activated; /* systemd's */
};

/* After heritage_receive, and before any thread starts. */
void passed_collect(struct report *report);

/* The first socket after `previous`, which may be NULL, that can stand in for this address; or NULL. */
const struct passed_socket *passed_find(const struct address *address, const struct passed_socket *previous);

/* Lets a new socket bind beside the predecessor's, or stops that. Returns whether any overlaps. */
bool passed_share_overlapping(const struct address *address, bool shared);

/* Once the predecessor has handed over. Removes the files of its sockets that `current` has no use for. */
void passed_release_inherited(const struct generation *current);

/* Leaves systemd's sockets to a successor, in use or not. */
void passed_bequeath(struct will *will);

/* Leaves it one socket of a port. */
void passed_bequeath_socket(struct will *will, const struct address *address, int fd);
