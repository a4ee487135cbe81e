#include "mqtt/protocol.h"

#include "base/span.h"

const char *reason_text(unsigned reason)
{
#define X(name, value, words) value,
    static const uint8_t values[] = {REASONS(X)};
#undef X
#define X(name, value, words) words "\0"
    const char *words = REASONS(X) "unknown reason";
#undef X
    const uint8_t *found = memchr(values, (int)reason, sizeof values);
    return text_at(words, found ? (size_t)(found - values) : sizeof values);
}

const char *packet_type_name(unsigned type)
{
    return text_at("reserved packet\0CONNECT\0CONNACK\0PUBLISH\0PUBACK\0PUBREC\0PUBREL\0PUBCOMP\0"
                   "SUBSCRIBE\0SUBACK\0UNSUBSCRIBE\0UNSUBACK\0PINGREQ\0PINGRESP\0DISCONNECT\0AUTH",
                   type % (PACKET_AUTH + 1));
}
