/* The protection of packets as ngtcp2 drives it. It owns the keys that it is given. */
#pragma once

#include "quic/protection_suite.h"
#include "tls/quic_carrier.h"

/* key_seal and key_mask as ngtcp2 calls them. The native handle of each context is a key. */
int protection_encrypt(uint8_t *out, const ngtcp2_crypto_aead *aead, const ngtcp2_crypto_aead_ctx *context,
                       const uint8_t *plain, size_t length, const uint8_t *nonce, size_t nonce_length,
                       const uint8_t *header, size_t header_length);
int protection_mask(uint8_t *out, const ngtcp2_crypto_cipher *cipher, const ngtcp2_crypto_cipher_ctx *context,
                    const uint8_t *sample);

/* All that use keys, install the Initial ones, update them and free them. */
void protection_set_callbacks(ngtcp2_callbacks *callbacks);

/* Gives the connection the keys of one of TLS's secrets. Returns 0 or an error of ngtcp2. */
int protection_install(ngtcp2_conn *conn, const struct suite *suite, const struct traffic_secret *secret);
