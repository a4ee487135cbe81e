/* A simulated world with real brokers in it. */
#ifndef TESTS_SIM_RIG_H
#define TESTS_SIM_RIG_H

#include "base/list.h"
#include "sim/sim.h"
#include "weir/broker.h"

enum {
    RIG_PORT = 1883,
    SECOND_MS = 1000,
    KIB = 1024,
};

#define RIG_DATA_DIR "/data"
#define YEAR_MS INT64_C(31536000000)

struct rig {
    struct sim_world *world;
    struct list possessions;
    char complaint[512]; /* the first thing that a broker was seen to do wrong */
};

/* With WEIR_SIM_TRACE in the environment, the world tells its story on stderr. */
struct rig *rig_create(uint64_t seed);
void rig_destroy(struct rig *);
/* Zeroed memory that ends with the rig, after a call of `release` unless that is NULL. */
void *rig_alloc(struct rig *, size_t size, void (*release)(void *));
void rig_complain(struct rig *, const char *format, ...) PRINTF_LIKE(2);

/* Runs the world until the condition holds, or for so long. */
#define RIG_RUN_UNTIL(rig, condition, limit_ms)                                                    \
    for (uint64_t end_ms = sim_now_ms((rig)->world) + (limit_ms);                                  \
         !(condition) && sim_step((rig)->world, end_ms);)                                          \
    continue

/* A broker, on a machine of its own. */
struct instance {
    struct rig *rig;
    struct sim_node *node;
    void *region;
    size_t region_bytes;
    weir_broker *running; /* not to be used once the node has crashed */
    bool is_stopping;
    weir_status status; /* of the last weir_start or weir_close */
    weir_fault fault;
};

/* It is not yet configured. */
struct instance *instance_add(struct rig *, const char *name);
/* For the next start. `format` gives the members of the configuration but for "listeners", with '
 * written for " and ` for '. Memory is 2MB unless it says otherwise. */
void instance_configure(struct instance *, const char *format, ...) PRINTF_LIKE(2);
/* These two only begin it. A crash is sim_crash. */
void instance_start(struct instance *);
void instance_stop(struct instance *);
bool instance_is_serving(const struct instance *);

#endif
