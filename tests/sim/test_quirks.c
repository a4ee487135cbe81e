/* A bridge lives with its upstream's limits, refusals and echoes. */
#include <stdio.h>

#include "scene.h"

#define DEAD_LETTERS "$queue/dead-letters"

static void publish_good_bad_good(struct scene *scene)
{
    upstream_set_down(scene->cloud, true);
    scene->cloud->script.poison = "999";
    scene_publish(scene, 1, 1, 1);
    scene->padding_bytes = 4 * KIB;
    scene_publish(scene, 999, 999, 1);
    scene->padding_bytes = 0;
    scene_publish(scene, 2, 2, 1);
    upstream_set_down(scene->cloud, false);
}

static void expect_only_the_bad_one_dead(struct scene *scene)
{
    scene_expect(scene, &scene->cloud->peer, 1, 2);
    scene_expect(scene, &scene_subscriber(scene, "undertaker", DEAD_LETTERS, 1)->peer, 999, 999);
}

static void never_sends_a_message_past_the_configured_size(void)
{
    struct scene scene = scene_open(BRIDGE(", 'max_packet_size': '2KB'"));
    publish_good_bad_good(&scene);
    expect_only_the_bad_one_dead(&scene);
    CHECK_NUMBER(scene.cloud->poisonings, 0);
    scene_close(&scene);
}

static void never_sends_a_message_past_the_size_in_connack(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    scene.cloud->script.maximum_packet_bytes = 2 * KIB;
    publish_good_bad_good(&scene);
    expect_only_the_bad_one_dead(&scene);
    CHECK_NUMBER(scene.cloud->poisonings, 0);
    scene_close(&scene);
}

static void sets_aside_a_message_that_makes_the_upstream_hang_up(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    publish_good_bad_good(&scene);
    expect_only_the_bad_one_dead(&scene);
    CU_ASSERT(scene.cloud->poisonings > 1 && scene.cloud->poisonings < 20);
    scene_close(&scene);
}

static void sets_aside_a_message_that_is_refused_for_good(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    scene.cloud->script.poison_reason = REASON_BAD_PAYLOAD_FORMAT;
    publish_good_bad_good(&scene);
    expect_only_the_bad_one_dead(&scene);
    scene_close(&scene);
}

static void a_flaky_link_condemns_no_message(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    struct client *undertaker = scene_subscriber(&scene, "undertaker", DEAD_LETTERS, 1);
    sim_faults(scene.cloud->peer.node)->reset_chance = 400;
    scene_publish(&scene, 1, 200, 1);
    scene_expect(&scene, &scene.cloud->peer, 1, 200);
    CU_ASSERT(scene.cloud->packets[PACKET_CONNECT] > 10);
    CHECK_NUMBER(undertaker->peer.inbox.count, 0);
    scene_close(&scene);
}

static void keeps_the_backlog_while_everything_is_refused(void)
{
    static const struct script scripts[] = {{.publish_reason = REASON_NOT_AUTHORIZED},
                                            {.publish_reason = REASON_QUOTA_EXCEEDED},
                                            {.closing_packet = PACKET_PUBLISH}};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        struct scene scene = scene_open(BRIDGE(""));
        scene.cloud->script = scripts[i];
        scene_publish(&scene, 1, 50, 1);
        scene_run(&scene, 10 * MINUTE_MS);
        CU_ASSERT(scene.cloud->packets[PACKET_PUBLISH] < 2000);
        scene.cloud->script = (struct script){0};
        scene_expect(&scene, &scene.cloud->peer, 1, 50);
        scene_close(&scene);
    }
}

static void keeps_to_the_window_and_the_rate_even_when_resending(void)
{
    struct scene scene = scene_open(BRIDGE(", 'max_in_flight': 100, 'max_rate': 50"));
    struct upstream *cloud = scene.cloud;
    upstream_set_down(cloud, true);
    scene_publish(&scene, 1, 20000, 0);
    cloud->script = (struct script){.receive_maximum = 10, .pace_ms = 40};
    upstream_set_down(cloud, false);
    for (int cut = 0; cut < 20; cut++) {
        scene_run(&scene, 10 * SECOND_MS + 7);
        sim_reset(cloud->peer.node, NULL);
    }
    scene_expect(&scene, &cloud->peer, 1, 20000);
    CU_ASSERT(cloud->peak_in_flight <= 10);
    /* What left within one second may be read within less. */
    CU_ASSERT(cloud->peak_per_second >= 45 && cloud->peak_per_second <= 50 + 3);
    scene_close(&scene);
}

static void resends_keep_to_a_window_that_has_shrunk(void)
{
    struct scene scene = scene_open(BRIDGE(", 'qos': 1, 'max_in_flight': 50"));
    struct upstream *cloud = scene.cloud;
    cloud->peer.holds_acks = true;
    scene_publish(&scene, 1, 100, 1);
    SCENE_AWAIT(&scene, cloud->peer.inbox.count == 50, SECOND_MS);
    peer_close(&cloud->peer);
    cloud->peer.holds_acks = false;
    cloud->peak_in_flight = 0;
    cloud->script = (struct script){.receive_maximum = 10, .pace_ms = 100};
    scene_expect_at_least_once(&scene, &cloud->peer, 1, 100);
    CHECK_NUMBER(cloud->peak_in_flight, 10);
    scene_close(&scene);
}

static void a_cloud_profile_sends_neither_qos_2_nor_retain(void)
{
    struct scene scene = scene_open(BRIDGE(", 'profile': 'aws-iot'"));
    scene.cloud->script = (struct script){.closes_on_qos2 = true, .closes_on_retain = true};
    peer_post(&scene.sensor->peer,
              &(struct publish){SPAN(SCENE_TOPIC), SPAN("1"), .qos = 2, .retain = true});
    scene_expect(&scene, &scene.cloud->peer, 1, 1);
    CHECK_NUMBER(scene.cloud->packets[PACKET_CONNECT], 1);
    REQUIRE(scene.cloud->peer.inbox.count == 1);
    CHECK_NUMBER(scene.cloud->peer.inbox.items[0].publish.qos, 1);
    scene_close(&scene);
}

static void names_a_fatal_subscribe_and_keeps_backing_off(void)
{
    struct scene scene = scene_open("'bridges': [{" SCENE_BRIDGE
                                    ", 'reconnect_min': '100ms', 'reconnect_max': '60s', "
                                    "'subscribe': [{'topic': 'commands/#'}]}]");
    scene.cloud->script.closing_packet = PACKET_SUBSCRIBE;
    SCENE_AWAIT(&scene, scene.cloud->packets[PACKET_SUBSCRIBE] == 10, 10 * MINUTE_MS);
    CU_ASSERT(scene.cloud->connect_gap_ms > 10 * SECOND_MS);
    CHECK_CONTAINS(scene_log(&scene), "SUBSCRIBE");
    scene_close(&scene);
}

static void uses_qos_1_when_connack_says_so(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    scene.cloud->script.declares_no_qos2 = true;
    scene_publish(&scene, 1, 10, 2);
    scene_expect(&scene, &scene.cloud->peer, 1, 10);
    CHECK_CONTAINS(scene_log(&scene), "at least once");
    scene_close(&scene);
}

static void names_the_setting_when_the_upstream_has_no_qos_2(void)
{
    static const struct script scripts[] = {{.ignores_qos2 = true},
                                            {.closes_on_qos2 = true},
                                            {.closes_on_qos2 = true, .lacks_mqtt5 = true}};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        struct scene scene = scene_open(BRIDGE(""));
        scene.cloud->script = scripts[i];
        scene_publish(&scene, 1, 10, 1);
        scene_run(&scene, 10 * MINUTE_MS);
        CHECK_CONTAINS(scene_log(&scene), "\"qos\"");

        scene_stop(&scene);
        instance_configure(scene.gateway, BRIDGE(", 'qos': 1"));
        scene_start(&scene);
        scene_expect(&scene, &scene.cloud->peer, 1, 10);
        scene_close(&scene);
    }
}

static void an_upstream_that_echoes_starts_no_storm(void)
{
    struct scene scene =
        scene_open("'bridges': [{'name': 'up', 'topic': '#', 'url': 'mqtt://cloud', "
                   "'subscribe': [{'topic': '#'}]}]");
    scene.cloud->script = (struct script){.lacks_mqtt5 = true, .echoes = true};
    struct client *local = scene_subscriber(&scene, "local", "#", 1);
    SCENE_AWAIT(&scene, scene.cloud->packets[PACKET_SUBSCRIBE], MINUTE_MS);
    scene_publish(&scene, 7, 7, 1);
    scene_publish(&scene, 7, 7, 1);
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(scene.cloud->peer.inbox.count, 2);
    CU_ASSERT(local->peer.inbox.count >= 2 && local->peer.inbox.count <= 4);
    scene_close(&scene);
}

/* Its link carries about 10 KB a second, so that the command takes minutes. */
static struct scene open_slow_downlink(const char *max_packet_size)
{
    char members[KIB];
    snprintf(members, sizeof members,
             "'memory': '8MB', 'max_packet_size': '%s', " BRIDGE(
                 ", 'protocol': '3.1.1', 'subscribe': ['command']"),
             max_packet_size);
    struct scene scene = scene_open(members);
    struct sim_faults *far = sim_faults(scene.cloud->peer.node);
    far->buffer_bytes = scene.faults->buffer_bytes = KIB;
    far->latency_ms = 100;
    return scene;
}

static void post_large_command(struct scene *scene)
{
    static const char payload[1500 * KIB];
    peer_post(&scene->cloud->peer, &(struct publish){.topic = SPAN("command"),
                                                     .payload = {payload, sizeof payload},
                                                     .qos = 1});
}

static void waits_for_a_suback_that_is_behind_a_large_message(void)
{
    static const char *const limits[] = {"2MB", "4KB"};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct scene scene = open_slow_downlink(limits[i]);
        post_large_command(&scene);
        scene_publish(&scene, 1, 3, 1);
        scene_expect(&scene, &scene.cloud->peer, 1, 3);
        CU_ASSERT(scene.cloud->peer.inbox.items[0].at_ms > MINUTE_MS);
        CU_ASSERT(scene.cloud->packets[PACKET_PINGREQ] > 2);
        CHECK_NUMBER(scene.cloud->packets[PACKET_CONNECT], 1);
        scene_close(&scene);
    }
}

static void waits_for_an_acknowledgement_that_is_behind_a_large_message(void)
{
    struct scene scene = open_slow_downlink("4KB");
    scene_publish(&scene, 1, 1, 1);
    scene_expect(&scene, &scene.cloud->peer, 1, 1);
    post_large_command(&scene);
    scene_publish(&scene, 2, 3, 1);
    scene_run(&scene, 10 * MINUTE_MS);
    scene_expect(&scene, &scene.cloud->peer, 1, 3);
    CHECK_NUMBER(scene.cloud->packets[PACKET_CONNECT], 1);
    CHECK_CONTAINS(SCENE_REASON(&scene), "max_packet_size");
    scene_close(&scene);
}

static void gives_up_a_link_that_dies_within_a_large_message(void)
{
    struct scene scene = open_slow_downlink("4KB");
    post_large_command(&scene);
    scene_run(&scene, 30 * SECOND_MS);
    sim_black_hole(scene.cloud->peer.node, NULL, 10 * MINUTE_MS);
    scene_run(&scene, 40 * SECOND_MS);
    CHECK_CONTAINS(scene_log(&scene), "no answer within connect_timeout");
    scene_close(&scene);
}

static void a_ring_of_three_gateways_passes_each_message_once(void)
{
    static const char *const names[] = {"gateway", "second", "third", "gateway"};
    struct scene scene =
        scene_open("'bridges': [{'name': 'up', 'topic': '#', 'url': 'mqtt://second'}]");
    struct client *listeners[3] = {client_add(scene.gateway, "listener", MQTT_5)};
    for (size_t i = 1; i < 3; i++) {
        struct instance *broker = instance_add(scene.rig, names[i]);
        instance_configure(broker, "'bridges': [{'name': 'up', 'topic': '#', 'url': 'mqtt://%s'}]",
                           names[i + 1]);
        instance_start(broker);
        listeners[i] = client_add(broker, "listener", MQTT_5);
    }
    for (size_t i = 0; i < 3; i++)
        client_subscribe(listeners[i], "#", 2);
    scene_run(&scene, 10 * SECOND_MS);
    scene_publish(&scene, 7, 7, 1);
    scene_publish(&scene, 7, 7, 1);
    scene_run(&scene, 10 * SECOND_MS);
    for (size_t i = 0; i < 3; i++)
        CHECK_NUMBER(listeners[i]->peer.inbox.count, 2);
    scene_close(&scene);
}

SUITE(TEST(never_sends_a_message_past_the_configured_size),
      TEST(never_sends_a_message_past_the_size_in_connack),
      TEST(sets_aside_a_message_that_makes_the_upstream_hang_up),
      TEST(sets_aside_a_message_that_is_refused_for_good), TEST(a_flaky_link_condemns_no_message),
      TEST(keeps_the_backlog_while_everything_is_refused),
      TEST(keeps_to_the_window_and_the_rate_even_when_resending),
      TEST(resends_keep_to_a_window_that_has_shrunk),
      TEST(a_cloud_profile_sends_neither_qos_2_nor_retain),
      TEST(names_a_fatal_subscribe_and_keeps_backing_off), TEST(uses_qos_1_when_connack_says_so),
      TEST(names_the_setting_when_the_upstream_has_no_qos_2),
      TEST(an_upstream_that_echoes_starts_no_storm),
      TEST(waits_for_a_suback_that_is_behind_a_large_message),
      TEST(waits_for_an_acknowledgement_that_is_behind_a_large_message),
      TEST(gives_up_a_link_that_dies_within_a_large_message),
      TEST(a_ring_of_three_gateways_passes_each_message_once))
