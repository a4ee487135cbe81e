/* What most scenarios need: a sensor, a gateway, and a bridge named "up" to a mock named "cloud".
 */
#ifndef TESTS_SIM_SCENE_H
#define TESTS_SIM_SCENE_H

#include "client.h"
#include "support/suite.h"
#include "upstream.h"

#define SCENE_TOPIC "site/a"
/* The members of a minimal bridge. */
#define SCENE_BRIDGE "'name': 'up', 'topic': 'site/#', 'url': 'mqtt://cloud'"
#define SCENE_QUICK "'reconnect_min': '100ms', 'reconnect_max': '2s'"
/* The members of a configuration with that bridge, quick to reconnect, and `more` of its own. */
#define BRIDGE(more) "'bridges': [{" SCENE_BRIDGE ", " SCENE_QUICK more "}]"
/* Likewise with a queue, "q", in place of the bridge. */
#define QUEUE(more) "'queues': [{'name': 'q', 'topic': 'site/#'" more "}]"

enum {
    MINUTE_MS = 60 * SECOND_MS
};

struct scene {
    struct rig *rig;
    struct instance *gateway;
    struct sim_faults *faults; /* the gateway's */
    const struct sim_counts *counts;
    struct upstream *cloud;
    struct client *sensor;
    size_t padding_bytes; /* after the number in each message */
};

/* The gateway starts, with these members in its configuration, when the world next runs. */
struct scene scene_open(const char *members);
/* Checks that nobody has complained. */
void scene_close(struct scene *);

void scene_run(struct scene *, uint64_t duration_ms);
uint64_t scene_now_ms(const struct scene *);
/* Runs until the condition holds, and checks that it does in time. */
#define SCENE_AWAIT(scene, condition, limit_ms)                                                    \
    do {                                                                                           \
        RIG_RUN_UNTIL((scene)->rig, condition, limit_ms);                                          \
        REQUIRE(condition);                                                                        \
    } while (0)

/* Stops the gateway cleanly, or starts it and waits until it serves. */
void scene_stop(struct scene *);
void scene_start(struct scene *);
void scene_restart(struct scene *, enum sim_crash);
/* A client of the gateway whose subscription has been granted. */
struct client *scene_subscriber(struct scene *, const char *name, const char *filter, uint8_t qos);
/* The same for the queue "q", at QoS 1. */
const struct peer *scene_consumer(struct scene *);

/* The sensor publishes the numbers from `first` to `last`. The second also awaits the answers. */
void scene_post(struct scene *, unsigned first, unsigned last, uint8_t qos);
void scene_publish(struct scene *, unsigned first, unsigned last, uint8_t qos);
/* How many of the sensor's messages were answered with this reason. */
size_t scene_answers(const struct scene *, uint8_t reason);

unsigned letter_number(const struct letter *);
/* Waits, then checks that the peer has had just these numbers, once each and in order. */
void scene_expect(struct scene *, const struct peer *, unsigned first, unsigned last);
/* Likewise, but a number may come again. Returns how many did. */
size_t scene_expect_at_least_once(struct scene *, const struct peer *, unsigned first,
                                  unsigned last);
/* How long a QoS 0 message takes from the sensor to a subscriber of "local". */
uint64_t scene_round_trip_ms(struct scene *, const struct client *subscriber);

/* The payload retained on a topic, or "". It lives as long as the scene. */
const char *scene_retained(struct scene *, const char *topic);
#define SCENE_STATE(scene) scene_retained(scene, "$SYS/broker/connection/up/state")
#define SCENE_REASON(scene) scene_retained(scene, "$SYS/broker/connection/up/reason")
const char *scene_log(const struct scene *);
size_t scene_log_lines(const struct scene *);

#endif
