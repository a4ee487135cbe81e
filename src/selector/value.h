/* What selectors compute with, and the rules for mixing types. Private to this folder. */
#ifndef SELECTOR_VALUE_H
#define SELECTOR_VALUE_H

#include "selector/selector.h"
#include "json/number.h"
#include "json/text.h"

enum value_type {
    VALUE_FALSE = SELECTOR_FALSE,
    VALUE_TRUE = SELECTOR_TRUE,
    VALUE_NULL = SELECTOR_UNKNOWN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT,    /* from the message */
    VALUE_LITERAL, /* text from the selector, which stays text beside other text */
    VALUE_OTHER    /* a JSON object or array: present, but like nothing */
};

/* How the bytes of a text differ from its characters. Any other spelling is a topic separator,
 * which changes places with '/'. So no text is ever copied. */
enum {
    SPELLING_PLAIN,
    SPELLING_JSON
};

struct value {
    uint8_t type;
    char spelling;
    uint32_t size;
    union {
        int64_t integer;
        double real;
        const char *text;
    };
};

/* A comparison finds at most one of these, and a relation is the set of those that satisfy it. */
enum {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
    ORDER_SAME = 8, /* these two are for text and booleans, which have no order */
    ORDER_DIFFERENT = 16,

    RELATION_EQUAL = ORDER_EQUAL | ORDER_SAME,
    RELATION_UNEQUAL = ORDER_LESS | ORDER_GREATER | ORDER_DIFFERENT
};

/* The wildcards of a compiled LIKE pattern. No UTF-8 text holds these bytes. */
#define LIKE_ONE '\xFE'
#define LIKE_ANY '\xFF'

static inline struct value value_of_text(span text, char spelling)
{
    return (struct value){VALUE_TEXT, spelling, (uint32_t)text.size, .text = text.data};
}

static inline struct value value_of_integer(int64_t integer)
{
    return (struct value){VALUE_INTEGER, .integer = integer};
}

static inline struct value value_of_real(double real)
{
    return (struct value){VALUE_REAL, .real = real};
}

static inline struct value value_of_number(struct json_number number)
{
    return number.is_integer ? value_of_integer(number.integer) : value_of_real(number.real);
}

static inline span value_bytes(const struct value *value)
{
    return (span){value->text, value->size};
}

static inline bool value_is_text(const struct value *value)
{
    return value->type == VALUE_TEXT || value->type == VALUE_LITERAL;
}

static inline bool value_is_number(const struct value *value)
{
    return value->type == VALUE_INTEGER || value->type == VALUE_REAL;
}

/* The number, or the truth, that a value is or spells; else NULL. */
struct value value_to_number(const struct value *);
enum value_type value_to_truth(const struct value *);

/* Gives an ORDER_, or 0 for unlike types. Neither value is NULL. */
unsigned value_order(const struct value *, const struct value *);
/* `sign` is one of + - * / %. */
struct value value_calculate(const struct value *, char sign, const struct value *);
bool value_is_like(const struct value *, span pattern);

#endif
