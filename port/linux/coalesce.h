/* Many sensors that each send one packet at a time cost a wake-up and a write to each subscriber
 * for every message. While that is the load, a short pause before each wait lets a turn serve
 * several. It never pauses for a quiet broker, for a few clients that wait on each other, or when
 * turns are full anyway. */
#ifndef LINUX_COALESCE_H
#define LINUX_COALESCE_H

#include "weir/port.h"

/* Zeroed, it does not pause. */
struct coalescer {
    uint64_t began_us;  /* of the present sample */
    uint64_t owners[4]; /* a bit for each that has had an event in it, by hash */
    size_t event_count;
    bool is_crowded; /* in the last sample */
    bool is_due;
};

void coalescer_note(struct coalescer *, const weir_event *, size_t count);
void coalescer_pause(struct coalescer *);

#endif
