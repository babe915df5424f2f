#include "tls/key.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/params.h>
#include <string.h>

#include "base/context.h"
#include "base/heap.h"

enum {
    CONTEXT_BYTES = 1024, /* about what OpenSSL takes from malloc for one */
    /* Many more would fall out of the processor's cache, and to fetch one costs more than to key the spare.
     */
    MOST_KEPT_CONTEXTS = 512,
};

struct lender {
    struct key spare;
    const struct key *borrower; /* whose copy the spare is, or NULL */
    size_t kept_count;          /* of the keys that key_borrow has given a context of their own */
};

CONTEXT_SLOT(struct lender, own_lender)

void key_set(struct key *key, const struct suite *suite, const uint8_t *bytes)
{
    *key = (struct key){.suite = suite};
    memcpy(key->bytes, bytes, suite->key_bytes);
}

void key_clear(struct key *key)
{
    if (key->context) {
        heap_note_use(-CONTEXT_BYTES);
        key->cipher->destroy(key->context);
    }
    OPENSSL_cleanse(key, sizeof *key);
}

void nonce_make(uint8_t nonce[NONCE_BYTES], const uint8_t iv[NONCE_BYTES], uint64_t number)
{
    for (size_t i = NONCE_BYTES; i-- > 0; number >>= 8)
        nonce[i] = iv[i] ^ (uint8_t)number;
}

static bool create_context(struct key *key, const struct cipher *cipher)
{
    void *context = cipher->create(cipher->provider);

    if (!context)
        return false;
    if (!cipher->begin_encrypting(context, key->bytes, key->suite->key_bytes, NULL, 0, NULL)) {
        cipher->destroy(context);
        return false;
    }
    key->cipher = cipher;
    key->context = context;
    heap_note_use(CONTEXT_BYTES);
    return true;
}

/* OpenSSL's error queue belongs to the thread, and what is left in it is blamed on the next connection. */
static enum aead_result give_up(enum aead_result result)
{
    ERR_clear_error();
    return result;
}

/* Without `out`, the bytes are only authenticated. */
static bool transform(struct key *key, struct slice in, uint8_t *out)
{
    return !in.length || key->cipher->update(key->context, out, &(size_t){0}, in.length,
                                             (const uint8_t *)in.data, in.length);
}

enum aead_result key_seal(struct key *key, const uint8_t *nonce, struct slice header, struct slice plain,
                          struct slice trailer, uint8_t *out)
{
    const struct cipher *aead = &key->suite->aead;
    uint8_t *end = out + plain.length + trailer.length;
    OSSL_PARAM tag[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, end, TAG_BYTES), OSSL_PARAM_END};

    if ((key->context || create_context(key, aead)) &&
        aead->begin_encrypting(key->context, NULL, 0, nonce, NONCE_BYTES, NULL) &&
        transform(key, header, NULL) && transform(key, plain, out) &&
        transform(key, trailer, out + plain.length) && aead->finish(key->context, end, &(size_t){0}, 0) &&
        aead->get_parameters(key->context, tag))
        return AEAD_DONE;
    return give_up(AEAD_FAILED);
}

enum aead_result key_open(struct key *key, const uint8_t *nonce, struct slice header, struct slice sealed,
                          uint8_t *out)
{
    if (sealed.length < TAG_BYTES)
        return AEAD_FORGED;
    sealed.length -= TAG_BYTES;

    const struct cipher *aead = &key->suite->aead;
    OSSL_PARAM tag[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, (char *)sealed.data + sealed.length, TAG_BYTES),
        OSSL_PARAM_END};
    if ((!key->context && !create_context(key, aead)) ||
        !aead->begin_decrypting(key->context, NULL, 0, nonce, NONCE_BYTES, tag) ||
        !transform(key, header, NULL) || !transform(key, sealed, out))
        return give_up(AEAD_FAILED);
    return aead->finish(key->context, out + sealed.length, &(size_t){0}, 0) ? AEAD_DONE
                                                                            : give_up(AEAD_FORGED);
}

enum aead_result key_mask(struct key *key, const uint8_t *sample, uint8_t out[SAMPLE_BYTES])
{
    static const uint8_t zeros[SAMPLE_BYTES];
    const struct cipher *mask = &key->suite->mask;
    bool stream = key->suite->masks_with_stream;

    if ((key->context || create_context(key, mask)) &&
        (!stream || mask->begin_encrypting(key->context, NULL, 0, sample, SAMPLE_BYTES, NULL)) &&
        transform(key, slice_at(stream ? zeros : sample, SAMPLE_BYTES), out))
        return AEAD_DONE;
    return give_up(AEAD_FAILED);
}

/* Keying a context anew overwrites all that it had of the last key. */
static void copy_key(struct key *spare, const struct key *key)
{
    if (spare->context && spare->suite == key->suite &&
        spare->cipher->begin_encrypting(spare->context, key->bytes, key->suite->key_bytes, NULL, 0, NULL)) {
        memcpy(spare->bytes, key->bytes, sizeof key->bytes);
        return;
    }
    key_clear(spare);
    key_set(spare, key->suite, key->bytes);
}

struct key *key_borrow(struct key *key, bool busy)
{
    struct lender *lender = own_lender();

    if (key->context)
        return key;
    if (busy && lender->kept_count < MOST_KEPT_CONTEXTS) {
        if (create_context(key, &key->suite->aead)) {
            lender->kept_count++;
            return key;
        }
        ERR_clear_error();
    }
    if (lender->borrower != key)
        copy_key(&lender->spare, key);
    lender->borrower = key;
    return &lender->spare;
}

void key_clear_borrower(struct key *key)
{
    struct lender *lender = own_lender();

    if (lender->borrower == key) {
        key_clear(&lender->spare);
        lender->borrower = NULL;
    }
    if (key->context)
        lender->kept_count--;
    key_clear(key);
}
