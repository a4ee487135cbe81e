/* The model can fail: it catches a gateway whose disk deceives it, and each kind of wrong history.
 */
#include <stdio.h>

#include "support/suite.h"
#include "trial.h"

/* Whether most runs show the breach. */
static bool is_caught(enum sabotage sabotage, enum breach breach)
{
    struct tally tally = {0};
    unsigned count = 0;
    for (uint64_t seed = 1; seed <= 20; seed++)
        count += (trial_run(seed, sabotage, &tally).breaches & breach) != 0;
    printf("in %u runs of 20 ", count);
    return count > 10;
}

static void catches_an_acknowledgement_before_its_sync(void)
{
    CU_ASSERT(is_caught(SABOTAGE_EVERY_SYNC, BREACH_LOST));
}

static void catches_a_pubrel_before_its_state_is_stored(void)
{
    CU_ASSERT(is_caught(SABOTAGE_PUBREL_SYNC, BREACH_REPEATED));
}

/* A sensor has messages 0 to 2 accepted and 3 refused. The reader gets those that `arrivals` lists,
 * where x is a damaged one. */
static unsigned judge(const char *arrivals)
{
    struct rig *rig = rig_create(1);
    struct instance *unused = instance_add(rig, "broker");
    struct client *sensor = client_add(unused, "sensor", MQTT_5);
    struct client *reader = client_add(unused, "reader", MQTT_5);
    struct model model = {.sensors = {sensor},
                          .sensor_count = 1,
                          .outlets = {{"the reader", BIT(KIND_DATA), .is_once_only = true}},
                          .outlet_count = 1,
                          .may_refuse = true};
    outlet_add_reader(model.outlets, &reader->peer, ALL_COLOURS);
    for (size_t i = 0; i < 4; i++) {
        model_publish(&model, 0, KIND_DATA, 10, 2);
        sensor->peer.outbox.items[i].state = LETTER_DONE;
        sensor->peer.outbox.items[i].reason = i < 3 ? REASON_SUCCESS : REASON_QUOTA_EXCEEDED;
    }
    sensor->peer.done_count = sensor->peer.sent_count = 4;

    for (; *arrivals; arrivals++) {
        bool is_damaged = *arrivals == 'x';
        struct publish copy = sensor->peer.outbox.items[is_damaged ? 0 : *arrivals - '0'].publish;
        copy.payload.size -= is_damaged;
        copy.qos = 0;
        peer_accept(&reader->peer, &copy, REASON_SUCCESS);
    }
    struct verdict verdict = {0};
    model_judge(&model, &verdict);
    rig_destroy(rig);
    return verdict.breaches;
}

static void tells_each_kind_of_breach(void)
{
    CHECK_NUMBER(judge("012"), 0);
    CHECK_NUMBER(judge("02"), BREACH_LOST);
    CHECK_NUMBER(judge("0112"), BREACH_REPEATED);
    CHECK_NUMBER(judge("021"), BREACH_REORDERED);
    CHECK_NUMBER(judge("012x"), BREACH_DAMAGED);
    CHECK_NUMBER(judge("0123"), BREACH_STRAY);
}

static void a_seed_replays_exactly(void)
{
    for (uint64_t seed = 1; seed <= 5; seed++) {
        struct tally tallies[2] = {0};
        for (size_t i = 0; i < COUNT_OF(tallies); i++)
            trial_run(seed, SABOTAGE_NONE, &tallies[i]);
        CU_ASSERT(tallies[0].power_cuts > 0 && tallies[0].accepted > 0);
        CU_ASSERT(memcmp(&tallies[0], &tallies[1], sizeof tallies[0]) == 0);
    }
}

SUITE(TEST(a_seed_replays_exactly), TEST(catches_an_acknowledgement_before_its_sync),
      TEST(catches_a_pubrel_before_its_state_is_stored), TEST(tells_each_kind_of_breach))
