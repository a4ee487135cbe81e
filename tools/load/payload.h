/* The JSON payload. Its "id" is the publisher's number and the message's, in hexadecimal at a fixed
 * place, so that a packet is encoded once and then patched. */
#ifndef LOAD_PAYLOAD_H
#define LOAD_PAYLOAD_H

#include "base/cursor.h"

#define PAYLOAD_START "{\"id\":\""
#define PAYLOAD_HEAD PAYLOAD_START "ppppssssssss\",\"temp\":21.5,\"pad\":\""
#define PAYLOAD_TAIL "\"}"

enum {
    PUBLISHER_DIGITS = 4,
    SEQUENCE_DIGITS = 8,
    PUBLISHER_OFFSET = sizeof PAYLOAD_START - 1,
    SEQUENCE_OFFSET = PUBLISHER_OFFSET + PUBLISHER_DIGITS,
    PAYLOAD_MIN = sizeof PAYLOAD_HEAD PAYLOAD_TAIL - 1,
};

static inline void hex_put(char *digits, unsigned count, uint32_t value)
{
#pragma GCC unroll 8
    for (unsigned i = 0; i < count; i++)
        digits[count - 1 - i] = "0123456789abcdef"[value >> 4 * i & 15];
}

static inline uint32_t hex_get(const char *digits, unsigned count)
{
    uint32_t value = 0;
#pragma GCC unroll 8
    for (unsigned i = 0; i < count; i++) {
        unsigned digit = (uint8_t)digits[i];
        value = value << 4 | ((digit & 15) + 9 * (digit >> 6));
    }
    return value;
}

/* `size` is at least PAYLOAD_MIN. */
static inline void payload_fill(char *payload, size_t size, uint32_t publisher)
{
    char *padding = span_copy(payload, SPAN(PAYLOAD_HEAD));
    memset(padding, 'x', size - PAYLOAD_MIN);
    span_copy(padding + size - PAYLOAD_MIN, SPAN(PAYLOAD_TAIL));
    hex_put(payload + PUBLISHER_OFFSET, PUBLISHER_DIGITS, publisher);
}

static inline void payload_number(char *payload, uint32_t sequence)
{
    hex_put(payload + SEQUENCE_OFFSET, SEQUENCE_DIGITS, sequence);
}

static inline bool payload_identify(span payload, uint32_t *publisher, uint32_t *sequence)
{
    if (payload.size < SEQUENCE_OFFSET + SEQUENCE_DIGITS ||
        !span_starts_with(payload, SPAN(PAYLOAD_START)))
        return false;
    *publisher = hex_get(payload.data + PUBLISHER_OFFSET, PUBLISHER_DIGITS);
    *sequence = hex_get(payload.data + SEQUENCE_OFFSET, SEQUENCE_DIGITS);
    return true;
}

#endif
