/* An application message, apart from any packet, syntax or subscriber. It owns none of its bytes.
 */
#ifndef MQTT_MESSAGE_H
#define MQTT_MESSAGE_H

#include "base/arena.h"

struct message {
    span topic; /* canonical: spelt in the mqtt syntax */
    span payload;
    /* The encoded, validated MQTT 5 properties that pass on as they are: payload format, content
     * type, correlation data and user properties. No size precedes them. */
    span properties;
    span response_topic;  /* canonical; empty if there is none */
    span client_id;       /* the publisher's */
    span username;        /* empty if the publisher was anonymous */
    span former_topics;   /* of a divert's copy: each topic it had before, each followed by NUL */
    int64_t timestamp_ms; /* the wall clock when it arrived */
    uint64_t arrived_ms;  /* the store's clock when it arrived */
    uint32_t expiry_s;    /* counted from arrival */
    bool expires;
    uint8_t qos;
    bool retain;
};

/* These put a new block of properties in the arena, and fail when memory is full. */
/* Removes every user property with this name, then adds one unless `value` is NULL. */
bool message_set_property(struct message *, span name, const span *value, struct arena *);
bool message_add_property(struct message *, span name, span value, struct arena *);

#endif
