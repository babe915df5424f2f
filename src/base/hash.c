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
