#include "base/hash.h"

#include <endian.h>

uint64_t hash_bytes(struct slice bytes, uint64_t seed)
{
    uint64_t hash = seed + (bytes.length + 1) * 0x9e3779b97f4a7c15U;
    uint64_t word;

    for (; bytes.length >= sizeof word; bytes = slice_skip(bytes, sizeof word)) {
        memcpy(&word, bytes.data, sizeof word);
        hash = hash_mix(hash ^ le64toh(word));
    }
    word = 0;
    for (size_t i = 0; i < bytes.length; i++)
        word = word << 8 | (unsigned char)bytes.data[i];
    return hash_mix(hash ^ word);
}

static uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int count)
{
    while (count--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

uint64_t hash_keyed(struct slice bytes, const uint64_t key[2])
{
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575U, key[1] ^ 0x646f72616e646f6dU, key[0] ^ 0x6c7967656e657261U,
                     key[1] ^ 0x7465646279746573U};

    for (size_t offset = 0; offset <= bytes.length; offset += sizeof(uint64_t)) {
        size_t count = bytes.length - offset;
        uint64_t word = 0;
        if (count)
            memcpy(&word, bytes.data + offset, count < sizeof word ? count : sizeof word);
        word = le64toh(word) | (count < sizeof word ? (uint64_t)bytes.length << 56 : 0);
        v[3] ^= word;
        sip_rounds(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
