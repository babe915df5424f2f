#include "quic/protection_suite.h"

static void expand_payload_keys(struct derivation *derivation, const uint8_t *secret,
                                struct key_material *keys)
{
    derivation_expand(derivation, secret, HKDF_LABEL("quic key"), keys->key, derivation->suite->key_bytes);
    derivation_expand(derivation, secret, HKDF_LABEL("quic iv"), keys->iv, sizeof keys->iv);
}

static void expand_packet_keys(struct derivation *derivation, const uint8_t *secret,
                               struct key_material *keys)
{
    expand_payload_keys(derivation, secret, keys);
    derivation_expand(derivation, secret, HKDF_LABEL("quic hp"), keys->mask_key,
                      derivation->suite->key_bytes);
}

bool derive_packet_keys(const struct suite *suite, const uint8_t *secret, struct key_material *keys)
{
    struct derivation derivation = derivation_begin(suite);

    expand_packet_keys(&derivation, secret, keys);
    return derivation_end(&derivation);
}

/* Whoever sees the packet can work these out, so they are not wiped. */
bool derive_initial_keys(const ngtcp2_cid *id, struct key_material *client, struct key_material *server)
{
    static const uint8_t salt[] = {0x38, 0x76, 0x2c, 0xf7, 0xf5, 0x59, 0x34, 0xb3, 0x4d, 0x17,
                                   0x9a, 0xe6, 0xa4, 0xc8, 0x0c, 0xad, 0xcc, 0xbb, 0x7f, 0x0a};
    struct derivation derivation = derivation_begin(suite_initial());
    uint8_t common[32], secret[32];

    derivation.failed = !hmac_compute(derivation.hmac, slice_at(salt, sizeof salt),
                                      slice_at(id->data, id->datalen), common, sizeof common);
    if (client) {
        derivation_expand(&derivation, common, HKDF_LABEL("client in"), secret, sizeof secret);
        expand_packet_keys(&derivation, secret, client);
    }
    if (server) {
        derivation_expand(&derivation, common, HKDF_LABEL("server in"), secret, sizeof secret);
        expand_packet_keys(&derivation, secret, server);
    }
    return derivation_end(&derivation);
}

bool derive_next_keys(const struct suite *suite, const uint8_t *secret, uint8_t *next_secret,
                      struct key_material *keys)
{
    struct derivation derivation = derivation_begin(suite);

    derivation_expand(&derivation, secret, HKDF_LABEL("quic ku"), next_secret, suite->secret_bytes);
    expand_payload_keys(&derivation, next_secret, keys);
    return derivation_end(&derivation);
}
