/* What one step last passed on each topic, in bounded memory: the least recently used topic goes.
 */
#ifndef TRANSFORM_HISTORY_H
#define TRANSFORM_HISTORY_H

#include "base/loop.h"
#include "base/table.h"

struct passage {
    uint64_t at_ms;
    double reading;
};

struct history {
    struct table table;
    struct list by_use; /* the least recently used is first */
    uint64_t hash_seed;
    size_t limit_bytes;
    size_t used_bytes;
};

bool history_init(struct history *, const struct loop *, size_t limit_bytes);
void history_release(struct history *);

/* NULL if the topic is new or forgotten. Counts as a use. */
struct passage *history_find(struct history *, span topic);
/* With no room, the topic is simply not remembered. */
void history_record(struct history *, span topic, struct passage);

#endif
