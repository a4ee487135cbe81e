/* Deadlines in a pairing heap whose nodes live inside their owners, so arming one cannot fail. */
#ifndef BASE_TIMER_H
#define BASE_TIMER_H

#include "base/span.h"

struct loop;

/* Set `expire`; leave the rest zero. */
struct timer {
    void (*expire)(struct loop *, struct timer *);
    uint64_t due_ms; /* 0 when not armed */
    struct timer *child;
    struct timer *sibling;
    struct timer *above; /* the previous sibling, or else the parent */
};

struct timers {
    struct timer *earliest;
};

static inline bool timer_is_armed(const struct timer *timer)
{
    return timer->due_ms != 0;
}

/* Arms a timer, or moves an armed one. */
void timers_set(struct timers *, struct timer *, uint64_t due_ms);
/* Does nothing to a timer that is not armed. */
void timers_cancel(struct timers *, struct timer *);

#endif
