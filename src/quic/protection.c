#include "quic/protection.h"

#include <openssl/crypto.h>

#include "base/memory.h"

static int error_of(enum aead_result result)
{
    return result == AEAD_DONE ? 0 : result == AEAD_FORGED ? NGTCP2_ERR_DECRYPT : NGTCP2_ERR_CALLBACK_FAILURE;
}

int protection_encrypt(uint8_t *out, const ngtcp2_crypto_aead *aead, const ngtcp2_crypto_aead_ctx *context,
                       const uint8_t *plain, size_t length, const uint8_t *nonce, size_t nonce_length,
                       const uint8_t *header, size_t header_length)
{
    (void)aead, (void)nonce_length;
    return error_of(key_seal(context->native_handle, nonce, slice_at(header, header_length),
                             slice_at(plain, length), NO_SLICE, out));
}

static int decrypt(uint8_t *out, const ngtcp2_crypto_aead *aead, const ngtcp2_crypto_aead_ctx *context,
                   const uint8_t *sealed, size_t length, const uint8_t *nonce, size_t nonce_length,
                   const uint8_t *header, size_t header_length)
{
    (void)aead, (void)nonce_length;
    return error_of(key_open(context->native_handle, nonce, slice_at(header, header_length),
                             slice_at(sealed, length), out));
}

int protection_mask(uint8_t *out, const ngtcp2_crypto_cipher *cipher, const ngtcp2_crypto_cipher_ctx *context,
                    const uint8_t *sample)
{
    (void)cipher;
    return error_of(key_mask(context->native_handle, sample, out));
}

static struct key *create_key(const struct suite *suite, const uint8_t *bytes)
{
    struct key *key = memory_take(sizeof *key);

    if (key)
        key_set(key, suite, bytes);
    return key;
}

static void destroy_key(struct key *key)
{
    if (key)
        key_clear(key);
    memory_give(key, sizeof *key);
}

static void delete_payload_key(ngtcp2_conn *conn, ngtcp2_crypto_aead_ctx *context, void *unused)
{
    (void)conn, (void)unused;
    destroy_key(context->native_handle);
}

static void delete_mask_key(ngtcp2_conn *conn, ngtcp2_crypto_cipher_ctx *context, void *unused)
{
    (void)conn, (void)unused;
    destroy_key(context->native_handle);
}

/* The keys of one direction, until ngtcp2 has taken them over. */
struct direction {
    struct key_material material;
    ngtcp2_crypto_aead_ctx payload;
    ngtcp2_crypto_cipher_ctx mask;
};

static bool create_payload_key(struct direction *direction, const struct suite *suite)
{
    direction->payload.native_handle = create_key(suite, direction->material.key);
    return direction->payload.native_handle;
}

static bool create_keys(struct direction *direction, const struct suite *suite)
{
    direction->mask.native_handle = create_key(suite, direction->material.mask_key);
    return direction->mask.native_handle && create_payload_key(direction, suite);
}

static void direction_clear(struct direction *direction, bool taken_over)
{
    if (!taken_over) {
        destroy_key(direction->payload.native_handle);
        destroy_key(direction->mask.native_handle);
    }
    OPENSSL_cleanse(direction, sizeof *direction);
}

static ngtcp2_crypto_ctx describe(const struct suite *suite)
{
    return (ngtcp2_crypto_ctx){.aead = {(void *)suite, TAG_BYTES},
                               .max_encryption = suite->most_sealed,
                               .max_decryption_failure = suite->most_forgeries};
}

static int install_initial(ngtcp2_conn *conn, const ngtcp2_cid *id, void *unused)
{
    const struct suite *suite = suite_initial();
    ngtcp2_crypto_ctx description = describe(suite);
    struct direction in = {0}, out = {0};

    (void)unused;
    ngtcp2_conn_set_initial_crypto_ctx(conn, &description);

    bool done = derive_initial_keys(id, &in.material, &out.material) && create_keys(&in, suite) &&
                create_keys(&out, suite) &&
                ngtcp2_conn_install_initial_key(conn, &in.payload, in.material.iv, &in.mask, &out.payload,
                                                out.material.iv, &out.mask, NONCE_BYTES) == 0;
    direction_clear(&in, done);
    direction_clear(&out, done);
    return done ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

static int install(ngtcp2_conn *conn, const struct traffic_secret *secret, const struct direction *keys)
{
    if (secret->level == LEVEL_HANDSHAKE)
        return (secret->of_client ? ngtcp2_conn_install_rx_handshake_key
                                  : ngtcp2_conn_install_tx_handshake_key)(
            conn, &keys->payload, keys->material.iv, NONCE_BYTES, &keys->mask);
    return (secret->of_client ? ngtcp2_conn_install_rx_key : ngtcp2_conn_install_tx_key)(
        conn, secret->bytes, secret->length, &keys->payload, keys->material.iv, NONCE_BYTES, &keys->mask);
}

int protection_install(ngtcp2_conn *conn, const struct suite *suite, const struct traffic_secret *secret)
{
    ngtcp2_crypto_ctx description = describe(suite);
    struct direction keys = {0};
    int error = NGTCP2_ERR_NOMEM;

    if (secret->level == LEVEL_HANDSHAKE)
        ngtcp2_conn_set_crypto_ctx(conn, &description);
    if (derive_packet_keys(suite, secret->bytes, &keys.material) && create_keys(&keys, suite))
        error = install(conn, secret, &keys);
    direction_clear(&keys, !error);
    return error;
}

static int update_keys(ngtcp2_conn *conn, uint8_t *next_in_secret, uint8_t *next_out_secret,
                       ngtcp2_crypto_aead_ctx *in_key, uint8_t *in_iv, ngtcp2_crypto_aead_ctx *out_key,
                       uint8_t *out_iv, const uint8_t *in_secret, const uint8_t *out_secret,
                       size_t secret_length, void *unused)
{
    const struct suite *suite = ngtcp2_conn_get_crypto_ctx(conn)->aead.native_handle;
    struct direction in = {0}, out = {0};
    bool done = derive_next_keys(suite, in_secret, next_in_secret, &in.material) &&
                derive_next_keys(suite, out_secret, next_out_secret, &out.material) &&
                create_payload_key(&in, suite) && create_payload_key(&out, suite);

    (void)secret_length, (void)unused;
    if (done) {
        *in_key = in.payload;
        *out_key = out.payload;
        memcpy(in_iv, in.material.iv, NONCE_BYTES);
        memcpy(out_iv, out.material.iv, NONCE_BYTES);
    }
    direction_clear(&in, done);
    direction_clear(&out, done);
    return done ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

void protection_set_callbacks(ngtcp2_callbacks *callbacks)
{
    callbacks->recv_client_initial = install_initial;
    callbacks->encrypt = protection_encrypt;
    callbacks->decrypt = decrypt;
    callbacks->hp_mask = protection_mask;
    callbacks->update_key = update_keys;
    callbacks->delete_crypto_aead_ctx = delete_payload_key;
    callbacks->delete_crypto_cipher_ctx = delete_mask_key;
}
