/*
 * Certificates and keys, kept as their bytes and a few facts. OpenSSL's own form of a pair takes about a
 * millisecond to make and several times the memory, so it is made when it is first offered or preset.
 */
#pragma once

#include <openssl/types.h>

#include "base/arena.h"

/* Members named _id are hashes, for comparing. */
struct certificate {
    struct slice der;
    const char *subject;
    struct slice *names; /* the hosts that it covers, in lower case, and then the addresses */
    size_t name_count;
    uint64_t key_id, subject_id, issuer_id;
    uint64_t subject_key_id, issuer_key_id; /* 0 where it does not say */
    int64_t starts_s, expires_s;
    bool weakly_signed, points_to_issuer;
    _Atomic(X509 *) decoded;
};

struct private_key {
    struct slice der;
    uint64_t key_id;
    int algorithm;
    bool weak;
    _Atomic(EVP_PKEY *) decoded;
};

struct credential {
    struct private_key *key;
    struct certificate **chain; /* the leaf, then its issuers */
    size_t chain_length;
};

/* Reads many certificates and keys quickly. For one thread; it lives as long as the arena. */
struct der_reader *der_reader_create(struct arena *arena);

/* Both keep `der`, and return NULL if it is malformed. The same certificate is read only once. */
struct certificate *der_read_certificate(struct der_reader *reader, struct slice der);
struct private_key *der_read_key(struct der_reader *reader, struct slice der);

/* In Unix time, or 0 if it is malformed. */
int64_t certificate_time_s(const ASN1_TIME *time);

/* By names, and by key identifiers or else the signature. A root counts as issued by nobody. */
bool certificate_issued(struct certificate *issuer, struct certificate *subject);

/* Any thread. Offers it in this handshake, which then holds its own references. */
bool credential_offer(const struct credential *credential, SSL *ssl);

/* Every SSL that the context makes then starts with it, which spares each the checks of an offer. If that
 * fails the context is as it was. */
void credential_preset(const struct credential *credential, SSL_CTX *context);

/* Any thread. Whether it is the one that this handshake was last given. */
bool credential_is_offered(const struct credential *credential, const SSL *ssl);
