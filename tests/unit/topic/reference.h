/* The plainest possible matcher, and random paths to hold the real ones against it. In these tests
 * '~' stands for TOPIC_SOME_LEVELS. */
#ifndef TOPIC_REFERENCE_H
#define TOPIC_REFERENCE_H

#include "base/span.h"

struct path {
    char text[1024];
};

struct path path_of(const char *text);
struct path random_name(uint64_t *seed, unsigned levels_max);
struct path random_filter(uint64_t *seed, unsigned levels_max);
bool reference_matches(const char *filter, const char *name);

#endif
