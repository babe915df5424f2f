/* Making sockets. All are non-blocking and close on exec. Failure is -1 or false, with errno set. */
#pragma once

#include "net/address.h"

struct listen_options {
    int backlog;
    unsigned mode;         /* of a unix socket's file */
    uint64_t keepalive_ms; /* or UNLIMITED */
    bool deferred;         /* a connection is accepted once it has sent something */
    bool shared;           /* SO_REUSEPORT */
};

/* On a machine without IPv6, changes `address` from every address to every one of IPv4. */
int socket_open_to_bind(struct address *address, int type);

/* Replaces a unix socket's file if nothing listens on it. */
int socket_listen(const struct address *wanted, const struct listen_options *options);

/* Applies the options to a socket that is bound already. Accepted sockets inherit them. */
bool socket_adjust(int fd, const struct address *address, const struct listen_options *options);

/* Lets another socket bind an overlapping address, or stops that. */
void socket_share(int fd, bool shared);

/* Starts to connect. The socket becomes writable when that has ended, and socket_error tells how. */
int socket_connect(const struct address *address);

/* The same in fewer system calls, where the peer is likely on this machine. If it is `connected` already,
 * there is nothing to wait for. A socket that `writes_once` has no need to turn Nagle's algorithm off. */
int socket_connect_eagerly(const struct address *address, bool writes_once, bool *connected);
int socket_error(int fd);

/* It asks the kernel. */
bool socket_is_unix(int fd);

/* Makes the close send a reset, so that the peer cannot take it for the end of the data. */
void socket_reset_on_close(int fd);

/* How long ago the kernel last sent data on a TCP socket, or UNLIMITED. */
uint64_t socket_send_silence_ms(int fd);

/* Output that the kernel holds and the peer has not yet taken. */
size_t socket_undelivered_bytes(int fd);

/* About how much more output the kernel would take now. */
size_t socket_send_room(int fd);

/* Whether an errno value is a shortage here, and says nothing about the peer. */
bool socket_error_is_ours(int error);

/* How many connections wait on a listening socket that is readable; 1 where the kernel does not say. */
size_t socket_accept_queue(int fd);
