/* The clock, memory and fatal errors, for programs that stop at the first thing they cannot do. */
#ifndef LOAD_SYSTEM_H
#define LOAD_SYSTEM_H

#include <time.h>

#include "base/span.h"

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

enum {
    EXIT_CANNOT_RUN = 2
};

_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);
/* Dies with `what` and the words for errno if `result` is negative; else returns it. */
int must(int result, const char *what);

uint64_t clock_ns(clockid_t);

/* Like realloc, but the new bytes are zero. Dies if there is no memory. */
void *grow(void *block, size_t old_size, size_t size);

/* Raises this process's limit on open descriptors as far as it may. */
void allow_many_sockets(void);

#endif
