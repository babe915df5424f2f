/*
 * How many clients there are: in all, for max_connections, and on each worker, to choose the least loaded. A
 * place is reserved before a connection is accepted, and then assigned to a worker or given back. Any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Clients beyond a lowered limit stay. */
void client_count_set_limit(uint64_t most);

/* False at the limit. */
bool client_count_reserve(void);
void client_count_unreserve(void);

void client_count_assign(size_t worker);

/* Gives back a place that was assigned. */
void client_count_leave(size_t worker);

size_t client_count_total(void);
size_t client_count_of_worker(size_t worker);
