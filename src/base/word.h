/* Looking at text eight bytes at a time. */
#ifndef BASE_WORD_H
#define BASE_WORD_H

#include "base/span.h"

#define WORD_OF(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

/* Eight bytes, the first lowest on any machine. Compilers make this one load. */
static inline uint64_t word_load(const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    return (uint64_t)bytes[0] | (uint64_t)bytes[1] << 8 | (uint64_t)bytes[2] << 16 |
           (uint64_t)bytes[3] << 24 | (uint64_t)bytes[4] << 32 | (uint64_t)bytes[5] << 40 |
           (uint64_t)bytes[6] << 48 | (uint64_t)bytes[7] << 56;
}

/* Up to eight bytes from `at`, which is inside the text, padded with zeros. */
static inline uint64_t word_at(span text, size_t at)
{
    if (text.size >= 8) {
        size_t start = MIN(at, text.size - 8);
        return word_load(text.data + start) >> (at - start) * 8;
    }
    uint64_t word = 0;
    for (size_t i = text.size; i > at; i--)
        word = word << 8 | (uint8_t)text.data[i - 1];
    return word;
}

/* Zero unless the word holds the byte; then the lowest bit set lies in the first that does. */
static inline uint64_t word_find(uint64_t word, char byte)
{
    word ^= WORD_OF(byte);
    return (word - WORD_OF(0x01)) & ~word & WORD_OF(0x80);
}

#endif
