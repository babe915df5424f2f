/*
 * Listening sockets that this process was given: by systemd for good, or by its predecessor, whose they
 * remain until it hands over. A listen_socket uses duplicates of them. On the control thread.
 */
#pragma once

#include "listener/listener_set.h"

struct inherited_socket {
    struct inherited_socket *next;
    struct address address;
    int fd;
    bool activated; /* systemd's */
};

/* Takes the sockets that systemd passed. Before any thread starts. */
void inherited_sockets_collect(struct report *report);

/* Takes over one that the predecessor bound. */
void inherited_socket_add(int fd, const struct address *address, struct report *report);

/* The first socket after `previous`, which may be NULL, that can stand in for this address; or NULL. */
const struct inherited_socket *inherited_socket_find(const struct address *address,
                                                     const struct inherited_socket *previous);

/* Lets a new socket bind beside the predecessor's, or stops that. Returns whether any overlaps. */
bool inherited_sockets_share(const struct address *address, bool shared);

/* Once the predecessor has handed over. Removes the files of its sockets that `current` has no use for. */
void inherited_sockets_release(const struct listener_set *current);
