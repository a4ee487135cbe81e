/* Stepping through the levels of a name or filter. A place is the offset at which a level starts;
 * the place after the last level is `size + 1`, which tells "a" from "a/". */
#ifndef TOPIC_LEVEL_H
#define TOPIC_LEVEL_H

#include "topic/syntax.h"

enum level_kind {
    LEVEL_LITERAL,
    LEVEL_ONE,  /* + */
    LEVEL_SOME, /* TOPIC_SOME_LEVELS */
    LEVEL_ALL   /* # */
};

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

static inline span level_until(span text, size_t place, char separator)
{
    for (size_t at = place; at < text.size; at += 8) {
        uint64_t found = word_find(word_at(text, at), separator);
        if (found)
            return (span){text.data + place, at - place + (size_t)__builtin_ctzll(found) / 8};
    }
    return span_after(text, place);
}

/* The level of a canonical path at `*place`, which moves on to the next. */
static inline span level_next(span path, size_t *place)
{
    span level = level_until(path, *place, '/');
    *place += level.size + 1;
    return level;
}

/* The level before `*place`, which moves back to it. */
static inline span level_previous(span path, size_t *place)
{
    size_t end = --*place;
    while (*place && path.data[*place - 1] != '/')
        --*place;
    return (span){path.data + *place, end - *place};
}

/* Of a canonical level, or of the first level of a canonical path. */
static inline enum level_kind level_kind(span level)
{
    switch (level.size ? level.data[0] : '/') {
    case '+':
        return LEVEL_ONE;
    case TOPIC_SOME_LEVELS:
        return LEVEL_SOME;
    case '#':
        return LEVEL_ALL;
    default:
        return LEVEL_LITERAL;
    }
}

/* Whether a leading wildcard passes over this path [MQTT-4.7.2-1]. */
static inline bool level_is_reserved(span path)
{
    return path.size && path.data[0] == '$';
}

static inline bool level_count_is_allowed(span text, char separator)
{
    if (text.size < TOPIC_LEVELS_MAX)
        return true;
    size_t count = 1;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == separator;
    return count <= TOPIC_LEVELS_MAX;
}

#endif
