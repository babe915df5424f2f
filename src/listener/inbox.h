/* How accepted connections reach the workers. Each has an inbox, which only the acceptor thread fills. */
#pragma once

#include "listener/listener_slot.h"
#include "loop/loop.h"

struct inbox;

/* On the control thread. One for each worker, to be attached to its loop. False with errno set. */
bool inboxes_create(void);
void inbox_attach(struct inbox *inbox, struct loop *loop);

/* Once the workers have ended. */
void inboxes_destroy(void);

struct inbox *inbox_of_worker(size_t worker);
struct loop *inbox_loop(const struct inbox *inbox);

/* On the acceptor thread. That of the least loaded worker, which stays the choice for `share` clients of a
 * batch. NULL if all are full. */
struct inbox *inbox_choose(size_t share);

/*
 * Takes over fd and its reserved place. `slots` are those of its address, by worker. From the inbox's own
 * worker it is served at once; from the acceptor thread, after inboxes_notify.
 */
void inbox_add(struct inbox *inbox, struct listener_slot *slots, int fd, struct ip ip);
void inboxes_notify(void);

/* Waits until every worker has taken the clients of which it was notified. Never from a worker. */
void inboxes_wait_until_read(void);

/* On its worker. Adopts every client in it now. */
void inbox_read(struct inbox *inbox);

/* Any thread. Has about that many clients closed, as clients_evict chooses them. */
void inboxes_ask_for_room(size_t count);
