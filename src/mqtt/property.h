/* MQTT 5 properties (section 2.2.2), from one table. */
#ifndef MQTT_PROPERTY_H
#define MQTT_PROPERTY_H

#include "base/cursor.h"

enum property_id {
    PROPERTY_PAYLOAD_FORMAT = 0x01,
    PROPERTY_MESSAGE_EXPIRY = 0x02,
    PROPERTY_CONTENT_TYPE = 0x03,
    PROPERTY_RESPONSE_TOPIC = 0x08,
    PROPERTY_CORRELATION_DATA = 0x09,
    PROPERTY_SUBSCRIPTION_ID = 0x0B,
    PROPERTY_SESSION_EXPIRY = 0x11,
    PROPERTY_ASSIGNED_CLIENT_ID = 0x12,
    PROPERTY_SERVER_KEEPALIVE = 0x13,
    PROPERTY_AUTHENTICATION_METHOD = 0x15,
    PROPERTY_AUTHENTICATION_DATA = 0x16,
    PROPERTY_REQUEST_PROBLEM_INFORMATION = 0x17,
    PROPERTY_WILL_DELAY = 0x18,
    PROPERTY_REQUEST_RESPONSE_INFORMATION = 0x19,
    PROPERTY_RESPONSE_INFORMATION = 0x1A,
    PROPERTY_SERVER_REFERENCE = 0x1C,
    PROPERTY_REASON_STRING = 0x1F,
    PROPERTY_RECEIVE_MAXIMUM = 0x21,
    PROPERTY_TOPIC_ALIAS_MAXIMUM = 0x22,
    PROPERTY_TOPIC_ALIAS = 0x23,
    PROPERTY_MAXIMUM_QOS = 0x24,
    PROPERTY_RETAIN_AVAILABLE = 0x25,
    PROPERTY_USER = 0x26,
    PROPERTY_MAXIMUM_PACKET_SIZE = 0x27,
    PROPERTY_WILDCARDS_AVAILABLE = 0x28,
    PROPERTY_SUBSCRIPTION_IDS_AVAILABLE = 0x29,
    PROPERTY_SHARED_AVAILABLE = 0x2A,
    PROPERTY_ID_COUNT
};

enum {
    USER_PROPERTY_OVERHEAD_BYTES = 5 /* its identifier, and two sizes */
};

#define PROPERTY_BIT(id) (UINT64_C(1) << (id))

struct property {
    enum property_id id;
    uint32_t number;
    span name;  /* of a user property */
    span value; /* a string or binary data */
};

/* A block of properties that has been validated. */
struct properties {
    span bytes;
    uint64_t present; /* a PROPERTY_BIT for each identifier in it */
};

/* Reads the next property. Returns false at the end, or, with reader->failed, on a bad one. */
bool property_read(struct reader *, struct property *);
void property_write_number(struct writer *, enum property_id, uint32_t number);
void property_write_text(struct writer *, enum property_id, span value);
void property_write_user(struct writer *, span name, span value);

/* Checks a block against the rules for a packet type, where 0 stands for a will. Returns 0, or a
 * reason code with the offending property's name and fault. */
uint8_t properties_check(struct properties *, unsigned packet_type, const char **name,
                         const char **cause);

/* In a valid block: the first property with this identifier. */
bool properties_find(span block, enum property_id, struct property *);
/* Likewise the value of the first user property with this name. */
bool properties_find_user(span block, span name, span *value);
uint32_t properties_number(const struct properties *, enum property_id, uint32_t absent);
span properties_text(const struct properties *, enum property_id);

/* Copies a valid block but for the identifiers in `ids` and any user property named `*user_name`,
 * which may be NULL. */
void properties_write_without(struct writer *, span block, uint64_t ids, const span *user_name);

#endif
