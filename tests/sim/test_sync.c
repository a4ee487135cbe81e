/* When the store writes and syncs, how much, and what it promises meanwhile. */
#include <stdio.h>

#include "scene.h"

static void retain(struct scene *scene, const char *topic, const char *payload)
{
    peer_post(&scene->sensor->peer,
              &(struct publish){span_of(topic), span_of(payload), .qos = 1, .retain = true});
    SCENE_AWAIT(scene, client_is_done(scene->sensor), MINUTE_MS);
}

static void a_large_store_writes_only_what_changed_and_nothing_when_idle(void)
{
    struct scene scene = scene_open(QUEUE(""));
    scene.padding_bytes = 50 * KIB;
    scene_publish(&scene, 1, 2048, 1);
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 2048);
    CU_ASSERT(scene.counts->written_bytes < 110 * KIB * KIB);
    retain(&scene, "state", "old");
    scene_run(&scene, MINUTE_MS);

    struct sim_counts before = *scene.counts;
    retain(&scene, "state", "new");
    scene_run(&scene, MINUTE_MS);
    CU_ASSERT(scene.counts->written_bytes - before.written_bytes <= 4 * KIB);

    client_set_offline(scene.sensor, true);
    scene_run(&scene, MINUTE_MS);
    before = *scene.counts;
    scene_run(&scene, 24 * 60 * MINUTE_MS);
    CHECK_NUMBER(scene.counts->written_bytes, before.written_bytes);
    CHECK_NUMBER(scene.counts->syncs, before.syncs);
    CU_ASSERT(scene.counts->turns - before.turns < 100);
    scene_close(&scene);
}

static void a_small_message_costs_the_flash_little(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    scene.padding_bytes = 100;
    scene_publish(&scene, 1, 5000, 1);
    scene_expect(&scene, &scene.cloud->peer, 1, 5000);
    unsigned long cost_bytes = (unsigned long)scene.counts->written_bytes / 5000;
    printf("%lu bytes written for each message of 100 ", cost_bytes);
    CU_ASSERT(cost_bytes < 400);
    CU_ASSERT(scene.counts->syncs < 5000);
    scene_close(&scene);
}

static void a_slow_sync_delays_only_what_waits_for_it(void)
{
    struct scene scene = scene_open(QUEUE(""));
    struct client *local = scene_subscriber(&scene, "local", "local", 0);
    scene_run(&scene, SECOND_MS);
    uint64_t loop_syncs = scene.counts->loop_syncs;
    scene.faults->sync_ms = 2 * SECOND_MS;
    scene_post(&scene, 1, 5, 1);
    for (int i = 0; i < 15; i++) {
        CU_ASSERT(scene_round_trip_ms(&scene, local) < 20);
        scene_run(&scene, 100);
    }
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 0);
    scene_publish(&scene, 6, 100, 1);
    CHECK_NUMBER(scene.sensor->connections + local->connections, 2);
    CHECK_NUMBER(scene.counts->loop_syncs, loop_syncs);
    scene_close(&scene);
}

static void a_failed_sync_acknowledges_nothing(void)
{
    struct scene scene = scene_open(QUEUE(""));
    scene_publish(&scene, 1, 10, 2);
    scene.faults->sync_failure_chance = 1000;
    scene_post(&scene, 11, 20, 2);
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 10);
    CHECK_CONTAINS(scene_log(&scene), weir_status_text(WEIR_IO));

    scene.faults->sync_failure_chance = 0;
    scene_run(&scene, MINUTE_MS);
    scene_publish(&scene, 21, 30, 2);
    size_t accepted = scene_answers(&scene, REASON_SUCCESS);
    CU_ASSERT(accepted >= 20);
    scene_restart(&scene, SIM_POWER_CUT);
    const struct peer *consumer = scene_consumer(&scene);
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(consumer->inbox.count, accepted);
    scene_close(&scene);
}

static void a_sync_interval_answers_at_once_and_bounds_the_loss(void)
{
    struct scene scene = scene_open("'sync': '5s', " QUEUE(""));
    scene.faults->sync_ms = 200;
    scene_publish(&scene, 1, 1, 1);
    uint64_t syncs = scene.counts->syncs;
    for (unsigned number = 2; number <= 600; number++) {
        scene_post(&scene, number, number, 1);
        SCENE_AWAIT(&scene, client_is_done(scene.sensor), 50);
        scene_run(&scene, 100);
    }
    CU_ASSERT(scene.counts->syncs - syncs <= 15);
    scene_run(&scene, 5 * SECOND_MS + 500);
    syncs = scene.counts->syncs;
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(scene.counts->syncs, syncs);
    scene_restart(&scene, SIM_POWER_CUT);
    scene_expect(&scene, scene_consumer(&scene), 1, 600);
    scene_close(&scene);
}

static void what_nobody_awaits_is_written_in_a_second_and_synced_in_ten(void)
{
    struct scene scene = scene_open(QUEUE(""));
    scene_run(&scene, MINUTE_MS);
    uint64_t syncs = scene.counts->syncs;
    for (unsigned number = 1; number <= 300; number++) {
        scene_post(&scene, number, number, 0);
        scene_run(&scene, 100);
    }
    CU_ASSERT(scene.counts->syncs - syncs >= 2 && scene.counts->syncs - syncs <= 6);
    scene_run(&scene, SECOND_MS - 100 + 20);
    scene_restart(&scene, SIM_KILL);

    scene_run(&scene, MINUTE_MS);
    scene_post(&scene, 301, 310, 0);
    scene_run(&scene, 10 * SECOND_MS + 20);
    syncs = scene.counts->syncs;
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(scene.counts->syncs, syncs);
    scene_restart(&scene, SIM_POWER_CUT);
    const struct peer *consumer = scene_consumer(&scene);
    scene_expect(&scene, consumer, 1, 310);

    scene_run(&scene, 5 * SECOND_MS);
    scene_restart(&scene, SIM_POWER_CUT);
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(consumer->inbox.count, 310);
    scene_close(&scene);
}

static void with_no_data_dir_queues_live_in_memory_and_the_log_says_so(void)
{
    struct scene scene = scene_open("'data_dir': null, " BRIDGE(""));
    upstream_set_down(scene.cloud, true);
    scene.padding_bytes = KIB;
    scene_publish(&scene, 1, 4000, 1);
    CHECK_CONTAINS(scene_log(&scene), "memory");
    unsigned accepted = (unsigned)scene_answers(&scene, REASON_SUCCESS);
    CU_ASSERT(accepted > 100);
    CHECK_NUMBER(scene_answers(&scene, REASON_QUOTA_EXCEEDED), 4000 - accepted);
    upstream_set_down(scene.cloud, false);
    scene_expect(&scene, &scene.cloud->peer, 1, accepted);
    scene_publish(&scene, accepted + 1, accepted + 100, 1);
    scene_expect(&scene, &scene.cloud->peer, 1, accepted + 100);
    CHECK_NUMBER(scene.counts->written_bytes, 0);
    CU_ASSERT(!sim_file_path(scene.gateway->node, 1));
    scene_close(&scene);
}

SUITE(TEST(a_large_store_writes_only_what_changed_and_nothing_when_idle),
      TEST(a_small_message_costs_the_flash_little), TEST(a_slow_sync_delays_only_what_waits_for_it),
      TEST(a_failed_sync_acknowledges_nothing),
      TEST(a_sync_interval_answers_at_once_and_bounds_the_loss),
      TEST(what_nobody_awaits_is_written_in_a_second_and_synced_in_ten),
      TEST(with_no_data_dir_queues_live_in_memory_and_the_log_says_so))
