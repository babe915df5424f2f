/*
 * How many connections each client has, over all workers. Any thread. A client takes memory only while it has
 * one, so max_connections bounds the whole.
 */
#pragma once

#include "net/ip.h"

struct tally;

/*
 * Counts a connection of this address, or of its IPv6 /64, apart from those of other scopes. NULL with errno
 * set: EUSERS if it has `limit` of them already.
 */
struct tally *census_enter(uint64_t scope, struct ip ip, uint64_t limit);

/* Once for each entry. NULL is ignored. */
void census_leave(struct tally *tally);

uint64_t tally_scope(const struct tally *tally);
