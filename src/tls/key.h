/* Sealing and opening records and packets, and masking packets' headers. A key belongs to one thread. */
#pragma once

#include "tls/suite.h"

enum { SAMPLE_BYTES = 16 };

/* FAILED is our own failure, as when memory ran out. */
enum aead_result { AEAD_DONE, AEAD_FORGED, AEAD_FAILED };

/*
 * Either for payloads or for masks. OpenSSL's context, which is twenty times as large, is made at the first
 * use: ngtcp2 holds the keys of the next update ready, and most connections never get to it.
 */
struct key {
    const struct suite *suite;
    const struct cipher *cipher; /* whose context it is */
    void *context;
    uint8_t bytes[MOST_KEY_BYTES];
};

void key_set(struct key *key, const struct suite *suite, const uint8_t *bytes);

/* Back to the zeroed state. */
void key_clear(struct key *key);

/* A packet's or a record's: the IV, with its number folded in. */
void nonce_make(uint8_t nonce[NONCE_BYTES], const uint8_t iv[NONCE_BYTES], uint64_t number);

/* Seals `plain` and `trailer` as one, and writes TAG_BYTES more than those. `out` may be where `plain` is. */
enum aead_result key_seal(struct key *key, const uint8_t *nonce, struct slice header, struct slice plain,
                          struct slice trailer, uint8_t *out);

/* The reverse. Unless it is DONE, what `out` holds must not be used. */
enum aead_result key_open(struct key *key, const uint8_t *nonce, struct slice header, struct slice sealed,
                          uint8_t *out);

/* The mask is the start of `out`. */
enum aead_result key_mask(struct key *key, const uint8_t *sample, uint8_t out[SAMPLE_BYTES]);

/*
 * For keys that are too many to have a context each. Returns what to seal or open with, until the next call:
 * the thread's spare, made a copy of this key, or else the key itself. A few hundred `busy` ones get a
 * context of their own. Such a key is used in no other way, and is neither moved nor set before
 * key_clear_borrower.
 */
struct key *key_borrow(struct key *key, bool busy);

/* As key_clear, and wipes the spare too if it is a copy of this key. */
void key_clear_borrower(struct key *key);
