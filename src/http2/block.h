/* A header block on its way in: gathered field by field, and then made into a head of the right size. */
#pragma once

#include "base/buffer.h"
#include "http/error.h"
#include "http/head.h"

enum block_kind { BLOCK_REQUEST, BLOCK_RESPONSE, BLOCK_TRAILERS };

/* Zeroed, it is empty. */
struct block {
    struct buffer fields;
    size_t size; /* as HTTP/1 would spell it, with what was not kept */
    uint32_t count, cookie_bytes;
    bool too_large;
};

/* Keeps nothing more once `limit` bytes or HEAD_MOST_FIELDS are passed. */
void block_add(struct block *block, struct slice name, struct slice value, size_t limit);

/*
 * Sets `*head`, which is the caller's even after an error: it then holds what could be read, or is NULL. Its
 * body_length is what Content-Length says, or BODY_UNKNOWN.
 */
enum http_error block_read(const struct block *block, enum block_kind kind, struct head **head);

void block_clear(struct block *block);
