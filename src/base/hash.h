#pragma once

#include "base/slice.h"

/* Quick, and the same in every process and on every machine. Not for tables whose keys a peer chooses. */
uint64_t hash_bytes(struct slice bytes, uint64_t seed);

/* Spreads the bits of a number over all 64. */
static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93U;
    value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93U;
    return value ^ (value >> 32);
}

/* SipHash-2-4. Without the key, nobody can predict a result or learn the input from it. */
uint64_t hash_keyed(struct slice bytes, const uint64_t key[2]);
