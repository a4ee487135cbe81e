/* The machine that program.h describes. */
#include "selector/program.h"

static inline uint8_t compare(const struct value *a, unsigned relation, const struct value *b)
{
    if (a->type == VALUE_NULL || b->type == VALUE_NULL)
        return VALUE_NULL;
    return (value_order(a, b) & relation) != 0;
}

/* AND if `decisive` is false, OR if it is true. */
static inline uint8_t combine(uint8_t a, uint8_t b, uint8_t decisive)
{
    return a == decisive || b == decisive ? decisive : b == VALUE_NULL ? b : a;
}

static uint8_t search_list(const struct value *sought, const struct instruction *head)
{
    uint8_t result = VALUE_FALSE;
    for (size_t i = 1; i <= head->skip_count && result == VALUE_FALSE; i++)
        result = compare(sought, RELATION_EQUAL, &head[i].operand);
    return result;
}

/* Returns the new top. An operation that reads later instructions moves `*at` to the last. */
static inline struct value *operate(const struct instruction **at, struct value *top)
{
    const struct instruction *instruction = *at;
    switch (instruction->operation) {
    case OPERATION_TRUTH:
        top->type = (uint8_t)value_to_truth(top);
        return top;
    case OPERATION_NOT:
        top->type = top->type == VALUE_NULL ? top->type : !top->type;
        return top;
    case OPERATION_IS_NULL:
        top->type = top->type == VALUE_NULL;
        return top;
    case OPERATION_IN:
        top->type = search_list(top, instruction);
        *at += instruction->skip_count;
        return top;
    case OPERATION_AND:
    case OPERATION_OR:
        top[-1].type = combine(top[-1].type, top->type, instruction->operation == OPERATION_OR);
        return top - 1;
    case OPERATION_COMPARE:
        top[-1].type = compare(top - 1, instruction->detail, top);
        return top - 1;
    case OPERATION_CALCULATE:
        top[-1] = value_calculate(top - 1, (char)instruction->detail, top);
        return top - 1;
    case OPERATION_LIKE:
        if (top[-1].type != VALUE_NULL)
            top[-1].type = value_is_like(top - 1, value_bytes(top));
        return top - 1;
    case OPERATION_BETWEEN:
        top[-2].type = combine(compare(top - 2, ORDER_GREATER | ORDER_EQUAL, top - 1),
                               compare(top - 2, ORDER_LESS | ORDER_EQUAL, top), VALUE_FALSE);
        return top - 2;
    case OPERATION_OUTSIDE:
        top[-2].type = combine(compare(top - 2, ORDER_LESS, top - 1),
                               compare(top - 2, ORDER_GREATER, top), VALUE_TRUE);
        return top - 2;
    default:
        return top;
    }
}

enum selector_result selector_evaluate(const struct selector *selector,
                                       struct selector_subject *subject)
{
    struct value stack[1 + SELECTOR_DEPTH_MAX];
    struct value *top = stack;
    const struct instruction *end = selector->code + selector->count;
    for (const struct instruction *at = selector->code; at < end; at++) {
        if (at->source == SOURCE_CONSTANT)
            *++top = at->operand;
        else if (at->source != SOURCE_NONE)
            *++top = subject_load(subject, at);
        top = operate(&at, top);
        while (top->type == at->skip_on)
            at += at->skip_count;
    }
    return (enum selector_result)top->type;
}
