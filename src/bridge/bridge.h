/* Bridges: each moves a queue to an upstream broker, and may bring subscriptions down from it. */
#ifndef BRIDGE_BRIDGE_H
#define BRIDGE_BRIDGE_H

#include "route/router.h"

struct bridge;

struct bridges {
    struct bridge *items;
    size_t count;
};

/* Before replay. It checks their certificates. */
weir_status bridges_create(struct bridges *, struct hub *, weir_fault *);
weir_status bridges_replay(struct bridges *, const struct record *);
/* After replay: each takes up its stored session. */
weir_status bridges_restore(struct bridges *);
void bridges_start(struct bridges *);
void bridges_stop(struct bridges *);
bool bridges_have_stopped(const struct bridges *);
/* Their sessions are freed with the others. */
void bridges_release(struct bridges *);

#endif
