/* The record layer of a TLS 1.3 server whose handshake is over: RFC 8446, section 5. For one thread. */
#pragma once

#include "net/transport.h"
#include "tls/key.h"

enum {
    RECORD_HEADER_BYTES = 5,
    RECORD_OVERHEAD_BYTES = RECORD_HEADER_BYTES + 1 + TAG_BYTES, /* the 1 is the content's type */
    KEY_UPDATE_BYTES = 5,
};

/* Of one direction. They start out zeroed, and must not be moved. */
struct record_keys {
    struct key key;
    uint64_t sequence; /* the next record's number */
    uint8_t iv[NONCE_BYTES], secret[MOST_SECRET_BYTES];
};

/* Starts over at record 0. False if memory ran out, which leaves them cleared. */
bool record_keys_set(struct record_keys *keys, const struct suite *suite, const uint8_t *secret);

static inline bool record_keys_are_set(const struct record_keys *keys)
{
    return keys->key.suite;
}

/* Wipes them. */
void record_keys_clear(struct record_keys *keys);

/* Writes RECORD_OVERHEAD_BYTES more than the content. It uses up a number even if it fails. */
bool record_seal(struct record_keys *keys, uint8_t type, struct slice content, uint8_t *out);

/* Zeroed, with both keys set, it is ready. */
struct record_layer {
    struct record_keys in, out;
    struct buffer partial;                             /* a record that has not all arrived */
    uint8_t message[KEY_UPDATE_BYTES], message_length; /* likewise a handshake message */
    uint8_t empty_count, warning_count, update_count;  /* see the bounds in record_layer.c */
    bool owes_update;                                  /* the client has asked for a KeyUpdate */
};

/* As a transport's methods. Nothing is ever HELD. */
enum transport_state record_layer_open(struct record_layer *layer, struct slice received,
                                       struct buffer *input, struct buffer *sealed);
enum seal_result record_layer_seal(struct record_layer *layer, struct slice data, struct buffer *sealed);

/* Wipes the keys. From then on nothing is opened or sealed. */
void record_layer_clear(struct record_layer *layer);
