/*
 * Checks Basic credentials against an htpasswd file, on helper threads. A worker has them hashed once for all
 * its requests that bring the same meanwhile, and puts those that were right in its credential cache.
 */
#pragma once

#include "auth/htpasswd.h"

/* htpasswd takes at most 255 bytes each of name and password, and longer passwords cost more to hash. */
enum { PASSWORD_MOST_PLAIN_BYTES = 513, PASSWORD_MOST_ENCODED_BYTES = PASSWORD_MOST_PLAIN_BYTES / 3 * 4 };

struct password_waiter;

/* `credentials` are in base64, not empty and within the limit. Unless this fails, it sets `*waiter`, and the
 * owner is woken when the result is in. */
enum http_error password_job_join(const struct htpasswd *file, struct slice credentials, struct task *owner,
                                  struct password_waiter **waiter);

bool password_job_is_done(const struct password_waiter *waiter);

/* At any time; frees the waiter. Returns the result, which means nothing before it is done. */
enum http_error password_job_leave(struct password_waiter *waiter);
