/* The machine that program.h describes. The commonest work, finding a user property and comparing
 * it with a number, makes no call. */
#include <assert.h>

#include "mqtt/property.h"
#include "selector/program.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* span_equal, with most names compared as two words that may overlap. */
static inline bool is_same_name(span a, span b)
{
    if (a.size != b.size || a.size < 4 || a.size > 8)
        return span_equal(a, b);
    size_t last = a.size - 4;
    return memcmp(a.data + last, b.data + last, 4) == 0 && memcmp(a.data, b.data, 4) == 0;
}

/* properties_find_user decodes each property in full, which would double a selector's time. */
static inline struct value load_property(span block, span name)
{
    for (struct reader reader = reader_of(block); reader.left;) {
        if (*reader.at != PROPERTY_USER) {
            struct reader copy = reader; /* so that `reader` can stay in registers */
            property_read(&copy, &(struct property){0});
            reader = copy;
            continue;
        }
        read_u8(&reader);
        span found = read_sized(&reader);
        span text = read_sized(&reader);
        if (is_same_name(found, name))
            return value_of_text(text, SPELLING_PLAIN);
    }
    return (struct value){.type = VALUE_NULL};
}

static ALWAYS_INLINE uint8_t compare(const struct value *a, unsigned relation,
                                     const struct value *b)
{
    if (value_is_number(b)) {
        struct value number = value_to_number(a);
        if (number.type != VALUE_NULL)
            return (value_order_numbers(&number, b) & relation) != 0;
    }
    if (a->type == VALUE_NULL || b->type == VALUE_NULL)
        return VALUE_NULL;
    return (value_order(a, b) & relation) != 0;
}

/* AND if `decisive` is false, OR if it is true. */
static inline uint8_t join(uint8_t a, uint8_t b, uint8_t decisive)
{
    static const uint8_t results[2][3][3] = {
        {{VALUE_FALSE, VALUE_FALSE, VALUE_FALSE},
         {VALUE_FALSE, VALUE_TRUE, VALUE_NULL},
         {VALUE_FALSE, VALUE_NULL, VALUE_NULL}},
        {{VALUE_FALSE, VALUE_TRUE, VALUE_NULL},
         {VALUE_TRUE, VALUE_TRUE, VALUE_TRUE},
         {VALUE_NULL, VALUE_TRUE, VALUE_NULL}},
    };
    return results[decisive][a][b];
}

/* JMS defines NOT BETWEEN as `x < low OR x > high`. */
static inline uint8_t test_range(struct value *x, const struct value *low, const struct value *high,
                                 bool is_outside)
{
    struct value number = value_to_number(x);
    if (number.type != VALUE_NULL)
        *x = number;
    static const uint8_t relations[2][2] = {{ORDER_GREATER | ORDER_EQUAL, ORDER_LESS | ORDER_EQUAL},
                                            {ORDER_LESS, ORDER_GREATER}};
    const struct value *bounds[] = {low, high};
    uint8_t result = !is_outside;
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        result = join(result, compare(x, relations[is_outside][i], bounds[i]), is_outside);
    return result;
}

static uint8_t search_list(const struct value *sought, const struct instruction *head)
{
    if (sought->type == VALUE_NULL)
        return VALUE_NULL;
    for (size_t i = 1; i <= head->skip_count; i++) {
        if (value_order(sought, &head[i].operand) & RELATION_EQUAL)
            return VALUE_TRUE;
    }
    return VALUE_FALSE;
}

static inline const struct value *pop(struct value **top, const struct value *bottom)
{
    assert(*top != bottom);
    return (*top)--;
}

/* Returns the new top. An operation that reads later instructions moves `*at` to the last. */
static inline struct value *operate(const struct instruction **at, struct value *top,
                                    const struct value *bottom)
{
    const struct instruction *instruction = *at;
    enum operation operation = instruction->operation;
    const struct value *right = &instruction->constant;
    if (operation >= OPERATION_COMPARE && right->type == VALUE_NULL)
        right = pop(&top, bottom);

    if (operation == OPERATION_COMPARE) {
        top->type = compare(top, instruction->detail, right);
    } else if (operation >= OPERATION_BETWEEN) {
        const struct value *low = pop(&top, bottom);
        top->type = test_range(top, low, right, operation == OPERATION_OUTSIDE);
    } else if (operation == OPERATION_LIKE) {
        top->type = top->type == VALUE_NULL ? top->type : value_is_like(top, value_bytes(right));
    } else if (operation == OPERATION_CALCULATE) {
        *top = value_calculate(top, (char)instruction->detail, right);
    } else if (operation == OPERATION_IN) {
        top->type = search_list(top, instruction);
        *at += instruction->skip_count;
    } else if (operation == OPERATION_TRUTH) {
        top->type = (uint8_t)value_to_truth(top);
    } else if (operation == OPERATION_NOT) {
        top->type = top->type == VALUE_NULL ? top->type : !top->type;
    } else if (operation == OPERATION_IS_NULL) {
        top->type = top->type == VALUE_NULL;
    }
    return top;
}

enum selector_result selector_evaluate(const struct selector *selector,
                                       struct selector_subject *subject)
{
    struct value stack[1 + SELECTOR_DEPTH_MAX];
    struct value *top = stack;
    *top = (struct value){.type = VALUE_NULL};
    const struct instruction *end = selector->code + selector->count;
    for (const struct instruction *at = selector->code; at < end; at++) {
        if (at->source == SOURCE_PROPERTY)
            *++top = load_property(subject->message->properties, value_bytes(&at->operand));
        else if (at->source == SOURCE_CONSTANT)
            *++top = at->operand;
        else if (at->source != SOURCE_NONE)
            *++top = subject_load(subject, at);
        top = operate(&at, top, stack);
        if (at->join_on != NEVER) {
            const struct value *right = pop(&top, stack);
            top->type = join(top->type, right->type, at->join_on);
        }
        while (top->type == at->skip_on)
            at += at->skip_count;
    }
    return (enum selector_result)top->type;
}
