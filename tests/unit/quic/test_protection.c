#include <openssl/err.h>

#include "quic/vectors.h"

enum { FIRST_SUITE = 0x1301, CHACHA20_SUITE = 0x1303, CCM_SUITE = 0x1304, SUITE_COUNT = 3 };

TEST(the_initial_keys_are_those_of_the_rfc)
{
    ngtcp2_cid id = id_from_hex(SAMPLE_ID);
    struct key_material client, server;

    ck_assert(suites_init() && derive_initial_keys(&id, &client, &server));
    assert_hex(client.key, "1f369613dd76d5467730efcbe3b1a22d");
    assert_hex(client.iv, "fa044b2f42a3fd3b46fb255c");
    assert_hex(client.mask_key, "9f50449e04a0e810283a1e9933adedd2");
    assert_hex(server.key, "cf3a5331653c364c88f0f379b6067e37");
    assert_hex(server.iv, "0ac1493ca1905853b0bba03e");
    assert_hex(server.mask_key, "c206b8d9b9f0f37644430b490eeaa314");
}

TEST(an_initial_is_protected_as_in_the_rfc)
{
    uint8_t packet[SAMPLE_INITIAL_BYTES];

    seal_sample_initial(packet);
    assert_hex(packet, "c00000000108" SAMPLE_ID "0000449e7b9aec34d1b1c98dd7689fb8ec11d242b123dc9b");
    assert_hex(packet + sizeof packet - TAG_BYTES, "e221af44860018ab0856972e194cd934");
}

TEST(chacha20_seals_masks_and_updates_as_in_the_rfc)
{
    const uint8_t *secret = from_hex("9ac312a7f877468ebe69422748ad00a15443f18203a07d6060f688f30f21632b").base;
    uint8_t nonce[NONCE_BYTES], sealed[1 + TAG_BYTES], mask[NGTCP2_HP_SAMPLELEN], next[MOST_SECRET_BYTES];
    struct key_material material;
    struct key key;

    ck_assert(suites_init());

    const struct suite *suite = suite_find(CHACHA20_SUITE);
    ck_assert(derive_packet_keys(suite, secret, &material));
    nonce_make(nonce, material.iv, 654360564);
    key_set(&key, suite, material.key);
    ck_assert_int_eq(key_seal(&key, nonce, SLICE("\x42\x00\xbf\xf4"), SLICE("\x01"), NO_SLICE, sealed),
                     AEAD_DONE);
    assert_hex(sealed, "655e5cd55c41f69080575d7999c25a5bfb");
    key_clear(&key);
    key_set(&key, suite, material.mask_key);
    for (int use = 0; use < 2; use++) {
        ck_assert_int_eq(key_mask(&key, sealed + 1, mask), AEAD_DONE);
        assert_hex(mask, "aefefe7d03");
    }
    key_clear(&key);
    ck_assert(derive_next_keys(suite, secret, next, &material));
    assert_hex(next, "1223504755036d556342ee9361d253421a826c9ecdf3c7148684b36b714881f9");
}

TEST(a_suite_that_is_not_implemented_is_not_found)
{
    ck_assert(suites_init());
    ck_assert_ptr_null(suite_find(CCM_SUITE));
}

TEST_EACH(a_key_refuses_any_changed_byte_and_then_opens_what_is_sound, i, SUITE_COUNT)
{
    enum { HEADER = 9, PLAIN = 70 };
    uint8_t bytes[MOST_KEY_BYTES] = {1}, nonce[NONCE_BYTES] = {2}, plain[PLAIN] = {3}, opened[PLAIN];
    uint8_t packet[HEADER + PLAIN + TAG_BYTES] = {4}, *sealed = packet + HEADER;
    struct slice header = slice_at(packet, HEADER);
    struct key sealer, opener;

    ck_assert(suites_init());
    key_set(&sealer, suite_find((uint16_t)(FIRST_SUITE + i)), bytes);
    key_set(&opener, sealer.suite, bytes);
    for (size_t at = 0; at < sizeof packet; at++) {
        nonce[0] = (uint8_t)at;
        ck_assert_int_eq(key_seal(&sealer, nonce, header, slice_at(plain, PLAIN), NO_SLICE, sealed),
                         AEAD_DONE);
        packet[at] ^= 1;
        ck_assert_int_eq(key_open(&opener, nonce, header, slice_at(sealed, PLAIN + TAG_BYTES), opened),
                         AEAD_FORGED);
        packet[at] ^= 1;
        ck_assert_int_eq(key_open(&opener, nonce, header, slice_at(sealed, PLAIN + TAG_BYTES), opened),
                         AEAD_DONE);
        ck_assert_mem_eq(opened, plain, PLAIN);
    }
    ck_assert_int_eq(key_open(&opener, nonce, header, slice_at(sealed, TAG_BYTES - 1), opened), AEAD_FORGED);
    ck_assert_uint_eq(ERR_peek_error(), 0);
    key_clear(&sealer);
    key_clear(&opener);
}
