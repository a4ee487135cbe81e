/* Selectors: SQL92 conditions on a message, compiled to bytecode with forward jumps only.
 * Evaluation allocates nothing and never recurses. */
#ifndef SELECTOR_SELECTOR_H
#define SELECTOR_SELECTOR_H

#include "base/heap.h"
#include "mqtt/message.h"
#include "topic/syntax.h"
#include "json/json.h"

enum {
    SELECTOR_TEXT_MAX = 8192,
    SELECTOR_DEPTH_MAX = 128,    /* values that wait at once for what is nested to their right */
    SELECTOR_LIKE_RUN_MAX = 128, /* characters after one % and before the next, or the end */
    SELECTOR_FIELDS_MAX = 8
};

enum selector_result {
    SELECTOR_FALSE,
    SELECTOR_TRUE,
    SELECTOR_UNKNOWN
};

struct selector;

/* See value.h. */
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

/* One message as many selectors see it: it remembers what it has learnt of the payload. */
struct selector_subject {
    const struct message *message;
    size_t lookup_count; /* of payload fields; until the first, what follows is unset */
    struct json_document payload;
    /* The latest lookups. A path is copied, as its selector may be freed before the subject. */
    struct selector_field {
        struct value value;
        uint8_t path_size;
        char path[63];
    } fields[SELECTOR_FIELDS_MAX];
};

/* Cheap enough for the hot path. The message must not change while the subject is in use. */
static inline void selector_subject_init(struct selector_subject *subject,
                                         const struct message *message)
{
    subject->message = message;
    subject->lookup_count = 0;
}

/* `syntax` is the author's, for mqtt.topic. The result is one block, to free with heap_free; text
 * that is empty or blank gives NULL, which selects everything. A fault gives column and cause. */
weir_status selector_compile(struct heap *, enum heap_use, span text, const struct syntax *,
                             struct selector **, weir_fault *);
/* The size of that block; 0 for NULL. */
size_t selector_size_bytes(const struct selector *);
enum selector_result selector_evaluate(const struct selector *, struct selector_subject *);

static inline bool selector_accepts(const struct selector *selector,
                                    struct selector_subject *subject)
{
    return !selector || selector_evaluate(selector, subject) == SELECTOR_TRUE;
}

/* Of text that starts with '(': the size through its matching ')', minding quotes; else 0. */
size_t selector_parenthesised_size(span text);

#endif
