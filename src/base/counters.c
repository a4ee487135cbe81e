#include "base/counters.h"

#include "base/span.h"

const char *counter_label(enum counter counter)
{
#define X(name, label) label "\0"
    return text_at(COUNTERS(X), counter);
#undef X
}
