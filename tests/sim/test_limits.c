/* Full queues, full disks, slow subscribers and clocks that jump. */
#include "scene.h"

static void a_full_queue_drops_its_oldest_if_told_to(void)
{
    struct scene scene = scene_open(QUEUE(", 'max_messages': 100, 'when_full': 'drop_oldest'"));
    scene_publish(&scene, 1, 150, 1);
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 150);
    CHECK_CONTAINS(scene_log(&scene), "oldest");
    scene_restart(&scene, SIM_POWER_CUT);
    scene_expect(&scene, scene_consumer(&scene), 51, 150);
    scene_close(&scene);
}

static void a_full_queue_refuses_and_live_subscribers_still_hear(void)
{
    struct scene scene = scene_open(QUEUE(", 'max_messages': 100"));
    struct client *live = scene_subscriber(&scene, "live", "site/#", 0);
    scene_publish(&scene, 1, 150, 1);
    CHECK_NUMBER(scene_answers(&scene, REASON_QUOTA_EXCEEDED), 50);
    CHECK_CONTAINS(scene_log(&scene), "full");
    scene_expect(&scene, &live->peer, 1, 150);
    scene_expect(&scene, scene_consumer(&scene), 1, 100);
    scene_close(&scene);
}

static void a_full_queue_closes_a_3_1_1_publisher_unacknowledged(void)
{
    struct scene scene = scene_open(QUEUE(", 'max_messages': 100"));
    scene.sensor->peer.version = MQTT_3_1_1;
    scene_post(&scene, 1, 150, 2);
    scene_run(&scene, 10 * SECOND_MS);
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 100);
    CU_ASSERT(scene.sensor->connections > 1);
    scene_expect(&scene, scene_consumer(&scene), 1, 150);
    scene_close(&scene);
}

/* Publishes until one is refused. Returns the number of the last that was not. */
static unsigned fill(struct scene *scene, unsigned first)
{
    const struct letters *outbox = &scene->sensor->peer.outbox;
    for (unsigned number = first;; number++) {
        REQUIRE(number < first + 20000);
        scene_publish(scene, number, number, 1);
        if (!letter_is_accepted(&outbox->items[outbox->count - 1]))
            return number - 1;
    }
}

static void an_outage_fills_the_queue_to_its_limit(void)
{
    struct scene scene = scene_open("'max_disk': '4MB', " BRIDGE(""));
    upstream_set_down(scene.cloud, true);
    scene.padding_bytes = KIB;
    unsigned last = fill(&scene, 1);
    CU_ASSERT(last > KIB);
    CU_ASSERT(sim_used_bytes(scene.gateway->node) <= 4 * KIB * KIB);
    CHECK_NUMBER(scene_answers(&scene, REASON_QUOTA_EXCEEDED), 1);
    upstream_set_down(scene.cloud, false);
    scene_expect(&scene, &scene.cloud->peer, 1, last);
    scene_close(&scene);
}

static void drains_with_no_byte_free_and_then_writes_again(void)
{
    for (int variant = 0; variant < 4; variant++) {
        bool restarts = variant & 1;
        struct scene scene = scene_open("'max_disk': '16MB', " BRIDGE(""));
        struct client *local = scene_subscriber(&scene, "local", "local", 0);
        upstream_set_down(scene.cloud, true);
        scene.padding_bytes = KIB;
        scene.faults->capacity_bytes = 2 * KIB * KIB;
        scene.faults->ignores_allocate = variant & 2;
        unsigned last = fill(&scene, 1);
        CU_ASSERT(last > 500);
        CHECK_CONTAINS(scene_log(&scene), "space");
        CU_ASSERT(scene_round_trip_ms(&scene, local) < 50);
        CHECK_NUMBER(scene.sensor->connections, 1);

        /* Where room cannot be reserved, the store can only leave some. */
        uint64_t full_bytes = sim_used_bytes(scene.gateway->node);
        if (!scene.faults->ignores_allocate)
            scene.faults->capacity_bytes = full_bytes;
        if (restarts)
            scene_restart(&scene, SIM_POWER_CUT);
        upstream_set_down(scene.cloud, false);
        scene_expect(&scene, &scene.cloud->peer, 1, last);
        scene_run(&scene, MINUTE_MS);
        CU_ASSERT(sim_used_bytes(scene.gateway->node) <= full_bytes / 2);
        scene_publish(&scene, last + 1, last + 100, 1);
        scene_expect(&scene, &scene.cloud->peer, 1, last + 100);
        scene_close(&scene);
    }
}

static void one_kept_message_does_not_pin_the_space_of_later_ones(void)
{
    struct scene scene = scene_open("'max_disk': '2MB', " QUEUE(""));
    struct client *choosy =
        scene_subscriber(&scene, "choosy", "$select/(mqtt.size > 9)/$queue/q", 1);
    for (unsigned round = 1; round <= 100; round++) {
        scene.padding_bytes = 0;
        scene_publish(&scene, round, round, 1);
        scene.padding_bytes = 10 * KIB;
        scene_publish(&scene, 10 * round - 9, 10 * round, 1);
        scene_run(&scene, 200);
    }
    scene_expect(&scene, &choosy->peer, 1, 1000);
    scene_expect(&scene, scene_consumer(&scene), 1, 100);
    scene_close(&scene);
}

static void a_stuck_and_an_absent_subscriber_cost_the_others_nothing(void)
{
    struct scene scene = scene_open("'memory': '1MB', 'max_disk': '8MB'");
    struct client *stuck = client_add(scene.gateway, "stuck", MQTT_5);
    stuck->keepalive_s = 0;
    client_subscribe(stuck, "#", 1);
    struct client *absent = scene_subscriber(&scene, "absent", "#", 1);
    struct client *healthy = scene_subscriber(&scene, "healthy", "#", 1);
    REQUIRE(stuck->is_subscribed);
    stuck->peer.stops_reading = true;
    client_set_offline(absent, true);

    scene.padding_bytes = 2 * KIB;
    scene_publish(&scene, 1, 6000, 1);
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 6000);
    scene_expect(&scene, &healthy->peer, 1, 6000);
    CHECK_CONTAINS(scene_log(&scene), "stuck");
    CHECK_CONTAINS(scene_log(&scene), "absent");

    client_set_offline(absent, false);
    SCENE_AWAIT(&scene, absent->peer.inbox.count, MINUTE_MS);
    unsigned oldest = letter_number(absent->peer.inbox.items);
    CU_ASSERT(oldest > 1 && oldest < 5800);
    scene_expect(&scene, &absent->peer, oldest, 6000);
    scene_close(&scene);
}

static void a_slow_subscribers_backlog_goes_to_disk_and_back(void)
{
    struct scene scene = scene_open("'memory': '1MB'");
    struct client *slow = client_add(scene.gateway, "slow", MQTT_3_1_1);
    slow->is_clean = true;
    slow->keepalive_s = 0;
    client_subscribe(slow, "#", 1);
    SCENE_AWAIT(&scene, slow->is_subscribed, SECOND_MS);
    slow->peer.stops_reading = true;
    scene.padding_bytes = 2 * KIB;
    scene_publish(&scene, 1, 3000, 1);
    slow->peer.stops_reading = false;
    sim_wake(slow->peer.node);
    scene_expect(&scene, &slow->peer, 1, 3000);
    scene_close(&scene);
}

/* A message that lives an hour waits for a session that lives an hour, and for the bridge. */
static struct client *leave_things_to_expire(struct scene *scene)
{
    struct client *absent = client_add(scene->gateway, "absent", MQTT_5);
    absent->session_expiry_s = 3600;
    client_subscribe(absent, "site/#", 1);
    upstream_set_down(scene->cloud, true);
    SCENE_AWAIT(scene, absent->is_subscribed, SECOND_MS);
    client_set_offline(absent, true);

    char properties[8];
    struct writer writer = {properties, 0};
    property_write_number(&writer, PROPERTY_MESSAGE_EXPIRY, 3600);
    peer_post(&scene->sensor->peer,
              &(struct publish){SPAN(SCENE_TOPIC), SPAN("1"), .qos = 1,
                                .properties.bytes = {properties, writer.size}});
    scene_run(scene, 20 * SECOND_MS);
    return absent;
}

/* Brings both back, and checks how many messages and sessions were left. */
static void expect_survivors(struct scene *scene, struct client *absent, size_t count)
{
    client_set_offline(absent, false);
    upstream_set_down(scene->cloud, false);
    scene_run(scene, 10 * SECOND_MS);
    CHECK_NUMBER(absent->lost_sessions, 1 - count);
    CHECK_NUMBER(absent->peer.inbox.count, count);
    CHECK_NUMBER(scene->cloud->peer.inbox.count, count);
    scene_close(scene);
}

static void steps_of_the_clock_disconnect_and_expire_nothing(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    struct client *absent = leave_things_to_expire(&scene);
    static const int64_t steps_ms[] = {55 * YEAR_MS, -YEAR_MS};
    for (size_t i = 0; i < COUNT_OF(steps_ms); i++) {
        uint64_t connects = scene.counts->connects;
        scene.faults->wall_offset_ms += steps_ms[i];
        scene_run(&scene, MINUTE_MS);
        CU_ASSERT(scene.counts->connects > connects + 10);
    }
    CHECK_NUMBER(scene.sensor->connections, 1);
    expect_survivors(&scene, absent, 1);
}

static void set_clock_to_1970(struct scene *scene)
{
    weir_port *port = sim_port(scene->gateway->node);
    scene->faults->wall_offset_ms -= port->wall_ms(port);
}

static void restarts_to_and_from_1970_expire_nothing(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    struct client *absent = leave_things_to_expire(&scene);
    set_clock_to_1970(&scene);
    scene_restart(&scene, SIM_POWER_CUT);
    scene_run(&scene, MINUTE_MS);
    scene.faults->wall_offset_ms = 0;
    scene_restart(&scene, SIM_POWER_CUT);
    expect_survivors(&scene, absent, 1);
}

static void a_restart_after_the_clock_was_set_expires_nothing(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    scene.faults->wall_offset_ms = -YEAR_MS / 100; /* the time of the last shutdown, days ago */
    struct client *absent = leave_things_to_expire(&scene);
    scene.faults->wall_offset_ms = 0;
    scene_run(&scene, MINUTE_MS);
    scene_restart(&scene, SIM_POWER_CUT);
    expect_survivors(&scene, absent, 1);
}

static void downtime_counts_when_the_clock_is_plausible(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    struct client *absent = leave_things_to_expire(&scene);
    sim_crash(scene.gateway->node, SIM_POWER_CUT);
    scene_run(&scene, 61 * MINUTE_MS);
    scene_start(&scene);
    expect_survivors(&scene, absent, 0);
}

SUITE(TEST(a_full_queue_drops_its_oldest_if_told_to),
      TEST(a_full_queue_refuses_and_live_subscribers_still_hear),
      TEST(a_full_queue_closes_a_3_1_1_publisher_unacknowledged),
      TEST(an_outage_fills_the_queue_to_its_limit),
      TEST(drains_with_no_byte_free_and_then_writes_again),
      TEST(one_kept_message_does_not_pin_the_space_of_later_ones),
      TEST(a_stuck_and_an_absent_subscriber_cost_the_others_nothing),
      TEST(a_slow_subscribers_backlog_goes_to_disk_and_back),
      TEST(steps_of_the_clock_disconnect_and_expire_nothing),
      TEST(restarts_to_and_from_1970_expire_nothing),
      TEST(a_restart_after_the_clock_was_set_expires_nothing),
      TEST(downtime_counts_when_the_clock_is_plausible))
