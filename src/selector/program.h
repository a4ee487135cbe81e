/* The bytecode, for a stack machine. Private to this folder.
 *
 * An instruction has three stages, any of which may be idle, so that `a > 5 AND` is just two: it
 * pushes a value, operates on the top of the stack, and then skips forward if the top has settled
 * an AND or OR. A skip lands on the last stage of the instruction that ends that AND or OR.
 */
#ifndef SELECTOR_PROGRAM_H
#define SELECTOR_PROGRAM_H

#include "selector/value.h"

enum source {
    SOURCE_NONE,
    SOURCE_CONSTANT, /* the operand */
    SOURCE_PROPERTY, /* which the operand names */
    SOURCE_FIELD,    /* at the operand's path */
    SOURCE_PAYLOAD,
    SOURCE_TOPIC, /* in the operand's spelling */
    SOURCE_LEVEL, /* likewise; the operand is its position */
    SOURCE_CLIENT_ID,
    SOURCE_USERNAME,
    SOURCE_CONTENT_TYPE,
    SOURCE_QOS,
    SOURCE_SIZE,
    SOURCE_TIMESTAMP,
    SOURCE_RETAIN
};

enum operation {
    OPERATION_NONE,
    OPERATION_TRUTH, /* these take one value */
    OPERATION_NOT,
    OPERATION_IS_NULL,
    OPERATION_IN,  /* its list is the operands of the next `skip_count` instructions */
    OPERATION_AND, /* these take two */
    OPERATION_OR,
    OPERATION_COMPARE,   /* `detail` is the relation */
    OPERATION_CALCULATE, /* `detail` is the sign */
    OPERATION_LIKE,
    OPERATION_BETWEEN, /* these take three */
    OPERATION_OUTSIDE
};

/* No value has this type. */
#define SKIP_NEVER UINT8_MAX

struct instruction {
    uint8_t source;
    uint8_t operation;
    uint8_t detail;
    uint8_t skip_on; /* a value_type */
    uint32_t skip_count;
    struct value operand;
};

/* The text that operands point to follows the code. */
struct selector {
    uint32_t size_bytes;
    uint32_t count;
    struct instruction code[];
};

/* The value that an instruction's source has in a message. */
struct value subject_load(struct selector_subject *, const struct instruction *);

#endif
