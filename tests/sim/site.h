/* An installation drawn from a seed: sensors, a gateway with queues and subscribers, and a bridge
 * to a mock or another Weir, perhaps by way of a relay. */
#ifndef TESTS_SIM_SITE_H
#define TESTS_SIM_SITE_H

#include "model.h"
#include "upstream.h"

#define SITE_BRIDGE_ID "uplink" /* the gateway's client identifier at another Weir */

enum {
    SITE_BROKERS_MAX = 3,
    SITE_READERS_MAX = 8,
};

/* How the gateway keeps things. Only the first promises to survive a crash. */
enum keeping {
    KEEPING_SYNCED,
    KEEPING_BY_INTERVAL,
    KEEPING_IN_MEMORY,
};

struct site {
    struct rig *rig;
    struct model model;
    enum keeping keeping;
    uint8_t sensor_qos[MODEL_SENSORS_MAX];
    struct instance *brokers[SITE_BROKERS_MAX]; /* the gateway first */
    uint64_t max_disk_bytes[SITE_BROKERS_MAX];
    size_t broker_count;
    struct upstream *mock; /* or NULL */
    struct client *readers[SITE_READERS_MAX];
    size_t reader_count;
    struct client *latecomer; /* a consumer, not among those, for what nobody else selects */
};

/* The brokers are configured and not yet started. A plain site is one gateway that syncs, and a
 * mock. */
struct site *site_create(struct rig *, bool is_plain);

#endif
