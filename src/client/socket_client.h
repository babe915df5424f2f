/*
 * A client on a stream socket. Between requests this struct is all the memory that it holds. Every function
 * here is for a client that socket_client_adopt made.
 */
#pragma once

#include "client/client.h"
#include "net/connection.h"

struct socket_client {
    struct connection connection;
    struct client client;
};

/* For the listener of such clients. */
extern const struct client_methods socket_client_methods;

/* Takes over fd and wakes `run`. False if memory ran out; fd is then still the caller's. */
bool socket_client_adopt(struct listener *listener, int fd, struct ip ip, void (*run)(struct task *));

static inline struct connection *client_connection(const struct client *client)
{
    return &CONTAINER_OF(client, struct socket_client, client)->connection;
}

/* Applies send_timeout to output that waits. Call when `expired`; true if the time is up. */
bool socket_client_is_stalled(struct client *client);

/* The codec must not touch the client after any of these. */
void socket_client_close(struct client *client);         /* now */
void socket_client_close_reset(struct client *client);   /* now, in a way that cannot pass for a body's end */
void socket_client_close_drained(struct client *client); /* once the output has left */
void socket_client_close_lingering(struct client *client); /* and after reading away its input for a while */
