/* Bridges: each moves a queue to an upstream broker, and may bring subscriptions down from it. */
#ifndef BRIDGE_BRIDGE_H
#define BRIDGE_BRIDGE_H

#include "route/router.h"

struct bridge;

/* One configuration's bridges. A bridge outlives a reload that keeps its name. */
struct bridges {
    struct bridge_place *places;
    size_t count;
};

/* Checks their certificates, and changes nothing that is in use. `old` may be NULL. */
weir_status bridges_create(struct bridges *, struct hub *, struct config *,
                           const struct bridges *old, weir_fault *);
/* Before the queues change: they let go of theirs. */
void bridges_part(struct bridges *);
/* Once the hub has the new configuration and queues: each bridge takes its settings, and those of
 * `old` that are not kept stop. */
void bridges_adopt(struct bridges *, struct bridges *old);
weir_status bridges_replay(struct bridges *, const struct record *);
/* After that, and after replay: each takes up its session and its queue. */
weir_status bridges_restore(struct bridges *);
/* Those that are not connected try at once. */
void bridges_start(struct bridges *);
void bridges_stop(struct bridges *);
bool bridges_have_stopped(const struct bridges *);
/* Their sessions are freed with the others. */
void bridges_release(struct bridges *);

struct bridge_counts {
    uint64_t sent; /* and accepted upstream */
    uint64_t received;
    uint64_t possible_repeats;
};

/* It is good until the turn ends. */
struct bridge_status {
    const struct config_bridge *config;
    const char *url; /* in use, or next to be tried */
    bool is_up;
    const char *state;
    const char *reason;
    const char *guarantee; /* of its last connection; NULL if it has had none */
    uint32_t in_flight;
    struct bridge_counts counts;
};

struct bridge_status bridges_status(const struct bridges *, size_t index);

#endif
