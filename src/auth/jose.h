/* What tokens and keys share: the algorithms' names, base64url and JSON. No I/O; any thread. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/buffer.h"

/* Bits, so that a key can hold the set that it serves. */
enum jose_algorithm {
    JOSE_UNKNOWN = 0,
    JOSE_RS256 = 1 << 0,
    JOSE_PS256 = 1 << 1,
    JOSE_ES256 = 1 << 2,
    JOSE_EDDSA = 1 << 3,
    JOSE_HS256 = 1 << 4,
};

enum { P256_NUMBER_BYTES = 32 };

enum jose_algorithm jose_algorithm_named(struct slice name);

/* Appends to `out`. False unless `text` is the one unpadded spelling of some bytes, or if memory ran out. */
bool jose_decode(struct slice text, struct buffer *out);

/* `root` is NULL unless the text is JSON with no name twice in an object. Free `arena`, and never a value. */
struct jose_document {
    struct arena arena;
    json_t *root;
    bool lacked_memory;
};

void jose_parse(struct jose_document *document, struct slice text);

/* NO_SLICE unless it is a string. */
static inline struct slice jose_string(const json_t *value)
{
    return (struct slice){json_string_value(value), json_string_length(value)};
}

static inline struct slice jose_member(const json_t *object, const char *name)
{
    return jose_string(json_object_get(object, name));
}

/* Whether `value` is that string, or an array that holds it. */
bool jose_lists(const json_t *value, const char *wanted);

static inline const unsigned char *jose_bytes(struct slice slice)
{
    return (const unsigned char *)slice.data;
}
