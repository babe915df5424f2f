/* The password hashes of htpasswd: bcrypt, SHA-crypt and apr1. */
#pragma once

#include "base/slice.h"

/* With its NUL. */
enum { PASSWORD_HASH_BYTES = 128 };

/* NULL if password_check can use the hash. Otherwise what it is, to follow "has", without quoting it. */
const char *password_hash_fault(struct slice hash);

enum password_result { PASSWORD_WRONG, PASSWORD_RIGHT, PASSWORD_UNCHECKED /* memory ran out */ };

/* Slow on purpose, so not for workers. The hash has no fault. */
enum password_result password_check(const char *password, const char *hash);
