/* Sets of small numbers, as arrays of words. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WORD_BITS = 64 };

static inline size_t bits_words(size_t count)
{
    return (count + WORD_BITS - 1) / WORD_BITS;
}

static inline void bits_add(uint64_t *words, size_t number)
{
    words[number / WORD_BITS] |= (uint64_t)1 << number % WORD_BITS;
}

static inline bool bits_have(const uint64_t *words, size_t number)
{
    return words[number / WORD_BITS] >> number % WORD_BITS & 1;
}

/* Of a word that is not 0. */
static inline size_t bits_take_lowest(uint64_t *word)
{
    size_t lowest = (size_t)__builtin_ctzll(*word);

    *word &= *word - 1;
    return lowest;
}
