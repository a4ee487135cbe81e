/* Loading a configuration from text, as if from the file FIXTURE_PATH. */
#ifndef UNIT_CONFIG_FIXTURE_H
#define UNIT_CONFIG_FIXTURE_H

#include "config/config.h"
#include "support/suite.h"

#define FIXTURE_PATH "/etc/weir/weir.json"
#define JSON(...) #__VA_ARGS__

#define CHECK_STRING(actual, expected) CHECK_TEXT(span_of(actual), expected)
/* `part` must be in the fault that loading gives. */
#define CHECK_REFUSED(text, part) fixture_check_refused(span_of(text), part, __FILE__, __LINE__)

struct fixture {
    weir_files files;
    span text;
    weir_options options;
    struct heap *heap;
    struct config config;
    weir_fault fault;
};

/* One fixture may be open at a time, for cJSON takes its memory from that one's heap. */
void fixture_open(struct fixture *, size_t heap_bytes);
weir_status fixture_try(struct fixture *, span text);
/* Opens the fixture and loads text that must be valid. */
const struct config *fixture_load(struct fixture *, const char *text);
/* Checks that everything was freed. */
void fixture_close(struct fixture *);

void fixture_check_refused(span text, const char *part, const char *file, unsigned line);

#endif
