/* The bytecode, for a stack machine. Private to this folder.
 *
 * An instruction has four stages, any of which may be idle, so that `a > 5 AND b = 3` is just two.
 * It pushes a value; operates on the top of the stack; joins the top two conditions with AND or OR;
 * and skips forward if the top has settled an AND or OR of which it is the left side. A skip lands
 * on the last stage of the instruction that would have joined the two sides.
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
    OPERATION_IN,        /* its list is the operands of the next `skip_count` instructions */
    OPERATION_COMPARE,   /* these take two; `detail` is the relation */
    OPERATION_CALCULATE, /* `detail` is the sign */
    OPERATION_LIKE,
    OPERATION_BETWEEN, /* these take three */
    OPERATION_OUTSIDE
};

/* For `join_on` and `skip_on`: no value has this type. */
#define NEVER UINT8_MAX

struct instruction {
    uint8_t source;
    uint8_t operation;
    uint8_t detail;
    uint8_t join_on; /* the truth that settles the join: false for AND, true for OR */
    uint8_t skip_on; /* likewise */
    uint16_t skip_count;
    struct value operand;  /* of the source */
    struct value constant; /* unless NULL, the operation's last value, in place of the stack's */
};

/* The text that values point to follows the code. */
struct selector {
    uint32_t size_bytes;
    uint32_t count;
    struct instruction code[];
};

/* The value of an instruction's source, from SOURCE_FIELD on. */
struct value subject_load(struct selector_subject *, const struct instruction *);

#endif
