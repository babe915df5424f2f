/* A file of users and their password hashes, read once for each config and then read-only. */
#pragma once

#include "dispatch/filter.h"

struct htpasswd {
    struct slice text;
    uint64_t verifier;  /* for the credential cache; the same after a reload that finds the same text */
    uint64_t secret[2]; /* likewise */
    struct table hashes_by_user;
    const char **hashes;
    size_t count;
};

/* Blocks. Never NULL: what is wrong is reported, and those users are left out. */
const struct htpasswd *htpasswd_load(const struct filter_source *source, const struct setting *path);

/* NULL for an unknown user. */
const char *htpasswd_find(const struct htpasswd *file, struct slice user);

/* Some user's hash, always the same for this name, so that an unknown name costs what a known one might. The
 * file has a user. */
const char *htpasswd_decoy(const struct htpasswd *file, struct slice user);
