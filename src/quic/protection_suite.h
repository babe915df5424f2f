/* The keys of QUIC version 1 that come from a secret: RFC 9001, sections 5 and 6. */
#pragma once

#include <ngtcp2/ngtcp2.h>

#include "tls/key.h"

/* For bytes that are only read. */
static inline ngtcp2_vec vec_of(const void *bytes, size_t length)
{
    return (ngtcp2_vec){(uint8_t *)bytes, length};
}

/* Whoever has one of these wipes it. */
struct key_material {
    uint8_t key[MOST_KEY_BYTES], iv[NONCE_BYTES], mask_key[MOST_KEY_BYTES];
};

/* Any thread. Each is false if memory ran out. */

bool derive_packet_keys(const struct suite *suite, const uint8_t *secret, struct key_material *keys);

/* `id` is the destination of the client's Initial. Either side may be NULL. */
bool derive_initial_keys(const ngtcp2_cid *id, struct key_material *client, struct key_material *server);

/* For a key update, which leaves the mask's key as it is. */
bool derive_next_keys(const struct suite *suite, const uint8_t *secret, uint8_t *next_secret,
                      struct key_material *keys);
