#include "tls/suite.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "base/macros.h"

/* The limits are those of RFC 9001, section 6.6, which are within those of RFC 8446, section 5.5. */
static struct suite suites[] = {
    {0x1301, "AES-128-GCM", "AES-128-ECB", "SHA256", .key_bytes = 16, .secret_bytes = 32,
     .most_sealed = 1ULL << 23, .most_forgeries = 1ULL << 52},
    {0x1302, "AES-256-GCM", "AES-256-ECB", "SHA384", .key_bytes = 32, .secret_bytes = 48,
     .most_sealed = 1ULL << 23, .most_forgeries = 1ULL << 52},
    {0x1303, "ChaCha20-Poly1305", "ChaCha20", "SHA256", .key_bytes = 32, .secret_bytes = 32,
     .masks_with_stream = true, .most_sealed = 1ULL << 62, .most_forgeries = 1ULL << 36},
};

static EVP_MAC_CTX *create_hmac(const char *digest_name)
{
    OSSL_PARAM digest[] = {
        OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)digest_name, strlen(digest_name)),
        OSSL_PARAM_END};
    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *hmac = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;

    EVP_MAC_free(algorithm);
    if (hmac && EVP_MAC_CTX_set_params(hmac, digest))
        return hmac;
    EVP_MAC_CTX_free(hmac);
    return NULL;
}

static bool is_fetched(const struct suite *suite)
{
    return suite->aead.fetched && suite->mask.fetched && suite->hmac;
}

/* An OpenSSL for FIPS has no ChaCha20, and then its TLS does not choose that. */
bool suites_init(void)
{
    if (is_fetched(suite_initial()))
        return true;
    for (struct suite *suite = suites; suite < suites + COUNT_OF(suites); suite++) {
        cipher_fetch(&suite->aead, suite->aead_name);
        cipher_fetch(&suite->mask, suite->mask_name);
        suite->hmac = suite->hmac ? suite->hmac : create_hmac(suite->digest_name);
    }
    ERR_clear_error();
    return is_fetched(suite_initial());
}

const struct suite *suite_find(uint16_t id)
{
    for (size_t i = 0; i < COUNT_OF(suites); i++)
        if (suites[i].id == id && is_fetched(&suites[i]))
            return &suites[i];
    return NULL;
}

const struct suite *suite_initial(void)
{
    return &suites[0];
}

/* The key is given each time, since before 3.0.3 OpenSSL does not start over without one. */
bool hmac_compute(EVP_MAC_CTX *hmac, struct slice key, struct slice message, uint8_t *out, size_t wanted)
{
    uint8_t digest[MOST_SECRET_BYTES];
    bool done = hmac && EVP_MAC_init(hmac, (const uint8_t *)key.data, key.length, NULL) &&
                EVP_MAC_update(hmac, (const uint8_t *)message.data, message.length) &&
                EVP_MAC_final(hmac, digest, &(size_t){0}, sizeof digest);

    if (done)
        memcpy(out, digest, wanted);
    else
        ERR_clear_error();
    OPENSSL_cleanse(digest, sizeof digest);
    return done;
}

struct derivation derivation_begin(const struct suite *suite)
{
    return (struct derivation){suite, EVP_MAC_CTX_dup(suite->hmac), .failed = false};
}

bool derivation_end(struct derivation *derivation)
{
    EVP_MAC_CTX_free(derivation->hmac);
    return !derivation->failed;
}

/* Nothing here is longer than a digest, so each half of HKDF is one HMAC. OpenSSL's own HKDF is dearer. */
void derivation_expand(struct derivation *derivation, const uint8_t *secret, struct slice label, uint8_t *out,
                       size_t wanted)
{
    uint8_t info[32] = {0, (uint8_t)wanted, (uint8_t)label.length};

    memcpy(info + 3, label.data, label.length);
    info[label.length + 4] = 1; /* the block's number */
    derivation->failed = derivation->failed ||
                         !hmac_compute(derivation->hmac, slice_at(secret, derivation->suite->secret_bytes),
                                       slice_at(info, label.length + 5), out, wanted);
}
