/*
 * How many connections each client has, over all workers. Any thread. A client takes memory only while it has
 * one, so max_connections bounds the whole.
 */
#pragma once

#include "net/ip.h"

struct address_count;

/*
 * Counts a connection of this address, or of its IPv6 /64, apart from those of other scopes. NULL with errno
 * set: EUSERS if it has `limit` of them already.
 */
struct address_count *address_count_enter(uint64_t scope, struct ip ip, uint64_t limit);

/* Once for each entry. NULL is ignored. */
void address_count_leave(struct address_count *count);

uint64_t address_count_scope(const struct address_count *count);
