/* The cipher suites of TLS 1.3 that we apply ourselves, to records and to QUIC's packets, and their HKDF. */
#pragma once

#include <stdint.h>

#include "base/slice.h"
#include "tls/cipher.h"

enum { MOST_SECRET_BYTES = 48, MOST_KEY_BYTES = 32, NONCE_BYTES = 12, TAG_BYTES = 16 };

#define HKDF_LABEL(text) SLICE("tls13 " text)

static inline struct slice slice_at(const void *bytes, size_t length)
{
    return (struct slice){bytes, length};
}

struct suite {
    uint16_t id; /* as TLS numbers them */
    const char *aead_name, *mask_name, *digest_name;
    size_t key_bytes, secret_bytes;
    bool masks_with_stream;  /* in QUIC, a header's sample is the nonce, and not the block to encrypt */
    uint64_t most_sealed;    /* records or packets under one key */
    uint64_t most_forgeries; /* packets in one connection */
    struct cipher aead, mask;
    EVP_MAC_CTX *hmac; /* without a key, and only ever copied */
};

/* Fetches the algorithms, before any other thread needs them. Later calls do nothing. */
bool suites_init(void);

/* NULL if it is not one of ours, or this OpenSSL lacks it. */
const struct suite *suite_find(uint16_t id);

/* AES-128-GCM, which every peer has, and which QUIC's Initial and Retry packets use. */
const struct suite *suite_initial(void);

/* The start of the HMAC. `hmac` is a copy of a suite's, or NULL if that could not be made. False if memory
 * ran out. */
bool hmac_compute(EVP_MAC_CTX *hmac, struct slice key, struct slice message, uint8_t *out, size_t wanted);

/* A run of HKDF's steps, on any thread. After one has failed, the others do nothing. */
struct derivation {
    const struct suite *suite;
    EVP_MAC_CTX *hmac;
    bool failed;
};

struct derivation derivation_begin(const struct suite *suite);

/* HKDF-Expand-Label of RFC 8446, with an empty context. `out` may be `secret`. */
void derivation_expand(struct derivation *derivation, const uint8_t *secret, struct slice label, uint8_t *out,
                       size_t wanted);

/* False if memory ran out at any step. */
bool derivation_end(struct derivation *derivation);
