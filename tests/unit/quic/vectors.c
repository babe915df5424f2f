#include "quic/vectors.h"

#define HEADER "c30000000108" SAMPLE_ID "0000449e00000002"

static const char hello_frame[] =
    "060040f1010000ed0303ebf8fa56f12939b9584a3896472ec40bb863cfd3e86804fe3a47f06a2b69484c000004130113020100"
    "00c000000010000e00000b6578616d706c652e636f6dff01000100000a00080006001d0017001800100007000504616c706e00"
    "0500050100000000003300260024001d00209370b2c9caa47fbabaf4559fedba753de171fa71f50f1ce15d43e994ec74d74800"
    "2b0003020304000d0010000e0403050306030203080408050806002d00020101001c00024001003900320408ffffffffffffff"
    "ff05048000ffff07048000ffff0801100104800075300901100f088394c8f03e51570806048000ffff";

ngtcp2_vec from_hex(const char *text)
{
    size_t length = strlen(text) / 2;
    uint8_t *bytes = ARENA_ARRAY(fixture_arena(), uint8_t, length);

    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)(ascii_hex_value(text[2 * i]) * 16 + ascii_hex_value(text[2 * i + 1]));
    return vec_of(bytes, length);
}

ngtcp2_cid id_from_hex(const char *text)
{
    ngtcp2_vec bytes = from_hex(text);
    ngtcp2_cid id;

    ngtcp2_cid_init(&id, bytes.base, bytes.len);
    return id;
}

void assert_hex(const uint8_t *bytes, const char *expected)
{
    ck_assert_mem_eq(bytes, from_hex(expected).base, strlen(expected) / 2);
}

void seal_sample_initial(uint8_t packet[SAMPLE_INITIAL_BYTES])
{
    ngtcp2_vec header = from_hex(HEADER), frame = from_hex(hello_frame);
    ngtcp2_cid id = id_from_hex(SAMPLE_ID);
    uint8_t *payload = packet + header.len, nonce[NONCE_BYTES], mask[NGTCP2_HP_SAMPLELEN];
    struct key_material material;
    struct key key;

    memset(packet, 0, SAMPLE_INITIAL_BYTES);
    memcpy(packet, header.base, header.len);
    memcpy(payload, frame.base, frame.len);
    ck_assert(suites_init() && derive_initial_keys(&id, &material, NULL));
    nonce_make(nonce, material.iv, 2);
    key_set(&key, suite_initial(), material.key);
    ck_assert_int_eq(key_seal(&key, nonce, slice_at(header.base, header.len),
                              slice_at(payload, SAMPLE_INITIAL_BYTES - header.len - TAG_BYTES), NO_SLICE,
                              payload),
                     AEAD_DONE);
    key_clear(&key);
    key_set(&key, suite_initial(), material.mask_key);
    ck_assert_int_eq(key_mask(&key, payload, mask), AEAD_DONE);
    key_clear(&key);
    packet[0] ^= mask[0] & 0x0f;
    for (size_t i = 0; i < 4; i++)
        packet[header.len - 4 + i] ^= mask[1 + i];
}
