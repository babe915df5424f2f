#pragma once

#include "http/error.h"
#include "http/head.h"

/* Turns the fields about a head's own connection into `keep_alive` and its flags, and drops them. */
enum http_error hop_fields_take(struct head *head, bool *keep_alive);

/* Whether a 101 switches to protocols that the request offered. */
bool hop_upgrade_was_offered(const struct head *request, const struct head *response);
