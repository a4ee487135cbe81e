/* A bridge keeps trying, says how it is, and never troubles local traffic. */
#include <stdio.h>

#include "scene.h"

static void connects_after_twenty_failures_of_every_kind(void)
{
    struct scene scene = scene_open(BRIDGE(", 'connect_timeout': '3s'"));
    struct upstream *cloud = scene.cloud;
    scene_post(&scene, 1, 10, 1);
    for (unsigned attempt = 0; attempt < 20; attempt++) {
        upstream_set_down(cloud, attempt % 4 == 0);
        cloud->script = (struct script){
            .closing_packet = attempt % 4 == 1 ? PACKET_CONNECT : 0,
            .is_silent = attempt % 4 == 2,
            .connack_reason = attempt % 4 == 3 ? REASON_SERVER_UNAVAILABLE : REASON_SUCCESS};
        SCENE_AWAIT(&scene, scene.counts->connects > attempt, 6 * SECOND_MS);
        scene_run(&scene, 20);
    }
    CHECK_NUMBER(cloud->peer.inbox.count, 0);
    cloud->script = (struct script){0};
    SCENE_AWAIT(&scene, cloud->peer.is_ready, 2 * SECOND_MS + 50);
    scene_expect(&scene, &cloud->peer, 1, 10);
    scene_close(&scene);
}

static void gives_up_after_the_attempts_allowed_and_keeps_the_backlog(void)
{
    struct scene scene = scene_open(BRIDGE(", 'reconnect_attempts': 3"));
    upstream_set_down(scene.cloud, true);
    scene_publish(&scene, 1, 10, 1);
    scene_run(&scene, 10 * MINUTE_MS);
    CHECK_NUMBER(scene.counts->connects, 1 + 3);
    CHECK_CONTAINS(scene_log(&scene), "reconnect_attempts");
    upstream_set_down(scene.cloud, false);
    scene_restart(&scene, SIM_KILL);
    scene_expect(&scene, &scene.cloud->peer, 1, 10);
    scene_close(&scene);
}

static void reconnects_when_pings_flow_but_a_publish_is_never_answered(void)
{
    struct scene scene = scene_open(BRIDGE(", 'qos': 1, 'keepalive': '5s', 'ack_timeout': '20s'"));
    scene.cloud->script.ignored_publish = 5;
    scene_publish(&scene, 1, 5, 1);
    scene_run(&scene, 15 * SECOND_MS);
    CHECK_NUMBER(scene.cloud->packets[PACKET_CONNECT], 1);
    CU_ASSERT(scene.cloud->packets[PACKET_PINGREQ] > 0);
    SCENE_AWAIT(&scene, scene.cloud->packets[PACKET_CONNECT] == 2, 15 * SECOND_MS);
    scene_expect(&scene, &scene.cloud->peer, 1, 5);
    CHECK_CONTAINS(scene_log(&scene), "acknowledg");
    scene_close(&scene);
}

static void later_acknowledgements_do_not_hide_a_missing_one(void)
{
    struct scene scene = scene_open(BRIDGE(", 'qos': 1, 'ack_timeout': '20s'"));
    scene.cloud->script.ignored_publish = 1;
    for (unsigned number = 1; number <= 40; number++) {
        scene_publish(&scene, number, number, 1);
        scene_run(&scene, SECOND_MS);
    }
    CHECK_NUMBER(scene.cloud->packets[PACKET_CONNECT], 2);
    CHECK_NUMBER(scene.cloud->peer.inbox.count, 40);
    scene_close(&scene);
}

static void states_a_distinct_reason_for_each_way_of_being_down(void)
{
    struct scene scene = scene_open(BRIDGE(", 'connect_timeout': '3s'"));
    struct sim_node *cloud = scene.cloud->peer.node;
    const char *reasons[4];
    for (size_t way = 0; way < COUNT_OF(reasons); way++) {
        sim_set_host(scene.rig->world, "cloud", way == 0 ? NULL : cloud, 1);
        sim_faults(cloud)->ignores_connections = way == 1;
        upstream_set_down(scene.cloud, way == 2);
        scene.cloud->script.connack_reason = REASON_BAD_CREDENTIALS;
        scene_run(&scene, 20 * SECOND_MS);
        CHECK_TEXT(span_of(SCENE_STATE(&scene)), "0");
        reasons[way] = SCENE_REASON(&scene);
        CU_ASSERT(reasons[way][0] != '\0');
        CHECK_CONTAINS(scene_log(&scene), reasons[way]);
        for (size_t earlier = 0; earlier < way; earlier++)
            CU_ASSERT_STRING_NOT_EQUAL(reasons[earlier], reasons[way]);
    }
    CHECK_CONTAINS(reasons[3], "password");
    scene_close(&scene);
}

static void is_down_after_a_restart_and_when_the_link_goes_silent(void)
{
    struct scene scene = scene_open(BRIDGE(", 'keepalive': '10s'"));
    struct sim_faults *cloud = sim_faults(scene.cloud->peer.node);
    scene_run(&scene, MINUTE_MS);
    CHECK_TEXT(span_of(SCENE_STATE(&scene)), "1");
    cloud->ignores_connections = true;
    scene_restart(&scene, SIM_POWER_CUT);
    CHECK_TEXT(span_of(SCENE_STATE(&scene)), "0");

    cloud->ignores_connections = false;
    scene_run(&scene, MINUTE_MS);
    CHECK_TEXT(span_of(SCENE_STATE(&scene)), "1");
    cloud->ignores_connections = true;
    sim_black_hole(scene.gateway->node, scene.cloud->peer.node, 60 * MINUTE_MS);
    scene_run(&scene, 21 * SECOND_MS);
    CHECK_TEXT(span_of(SCENE_STATE(&scene)), "0");
    scene_close(&scene);
}

static void a_hung_lookup_delays_neither_traffic_nor_stopping(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    sim_set_host(scene.rig->world, "cloud", NULL, 30 * SECOND_MS);
    struct client *local = scene_subscriber(&scene, "local", "local", 0);
    for (unsigned number = 1; number <= 40; number++) {
        CU_ASSERT(scene_round_trip_ms(&scene, local) < 50);
        scene_post(&scene, number, number, 1);
        SCENE_AWAIT(&scene, client_is_done(scene.sensor), 50);
        scene_run(&scene, SECOND_MS);
    }
    uint64_t start_ms = scene_now_ms(&scene);
    scene_stop(&scene);
    CU_ASSERT(scene_now_ms(&scene) - start_ms < SECOND_MS);
    scene_close(&scene);
}

static void looks_the_host_up_at_each_attempt(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    struct upstream *moved = upstream_add(scene.rig, "moved");
    SCENE_AWAIT(&scene, scene.cloud->peer.is_ready, SECOND_MS);
    sim_set_host(scene.rig->world, "cloud", moved->peer.node, 1);
    upstream_set_down(scene.cloud, true);
    SCENE_AWAIT(&scene, moved->peer.is_ready, 3 * SECOND_MS);
    CHECK_NUMBER(scene.counts->connects, 2);
    scene_close(&scene);
}

static void fails_over_to_the_next_url_and_back(void)
{
    struct scene scene = scene_open("'bridges': [{'name': 'up', 'topic': 'site/#', " SCENE_QUICK
                                    ", 'url': ['mqtt://cloud', 'mqtt://spare']}]");
    struct upstream *spare = upstream_add(scene.rig, "spare");
    scene_publish(&scene, 1, 10, 1);
    scene_expect(&scene, &scene.cloud->peer, 1, 10);
    upstream_set_down(scene.cloud, true);
    scene_publish(&scene, 11, 20, 1);
    scene_expect(&scene, &spare->peer, 11, 20);

    upstream_set_down(spare, true);
    upstream_set_down(scene.cloud, false);
    scene_publish(&scene, 11, 15, 1);
    scene_expect(&scene, &scene.cloud->peer, 1, 15);
    scene_close(&scene);
}

/* The first upstream still holds packet identifiers for messages that the second has finished. */
static void coming_back_from_a_failover_loses_nothing(void)
{
    struct scene scene = scene_open("'bridges': [{'name': 'up', 'topic': 'site/#', " SCENE_QUICK
                                    ", 'url': ['mqtt://cloud', 'mqtt://spare']}]");
    struct upstream *spare = upstream_add(scene.rig, "spare");
    scene.cloud->peer.holds_acks = true;
    scene_publish(&scene, 1, 10, 1);
    scene_expect(&scene, &scene.cloud->peer, 1, 10);
    upstream_set_down(scene.cloud, true);
    scene_expect(&scene, &spare->peer, 1, 10);

    upstream_set_down(spare, true);
    scene.cloud->peer.holds_acks = false;
    scene_restart(&scene, SIM_KILL);
    upstream_set_down(scene.cloud, false);
    scene_publish(&scene, 11, 11, 1);
    scene_publish(&scene, 12, 70000, 0); /* enough to use every identifier again */
    scene_expect(&scene, &scene.cloud->peer, 1, 70000);
    scene_close(&scene);
}

static void eighty_thousand_failures_use_nothing_up(void)
{
    char members[2048] = "'memory': '1MB', 'bridges': [";
    for (int i = 0; i < 8; i++) {
        size_t size = strlen(members);
        snprintf(members + size, sizeof members - size,
                 "{'name': 'b%d', 'topic': 'site/#', 'url': 'mqtt://%s', 'reconnect_min': '100ms', "
                 "'reconnect_max': '100ms'}%s",
                 i, i % 2 ? "nowhere" : "cloud", i < 7 ? ", " : "]");
    }
    struct scene scene = scene_open(members);
    upstream_set_down(scene.cloud, true);
    scene_run(&scene, SECOND_MS);
    size_t sockets = scene.counts->open_sockets;
    SCENE_AWAIT(&scene, scene.counts->connects >= 4 * 10000, 60 * MINUTE_MS);
    CU_ASSERT(scene.counts->open_sockets <= sockets + 8);
    CU_ASSERT(scene_log_lines(&scene) < 800);
    scene.padding_bytes = 60 * KIB;
    scene_publish(&scene, 1, 1, 1);
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 1);
    scene_close(&scene);
}

static void falls_back_to_3_1_1_only_when_the_version_is_refused(void)
{
    struct scene scene = scene_open(BRIDGE(", 'connect_timeout': '3s'"));
    struct upstream *cloud = scene.cloud;
    static const struct script failures[] = {{.closing_packet = PACKET_CONNECT},
                                             {.is_silent = true},
                                             {.connack_reason = REASON_NOT_AUTHORIZED}};
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        cloud->script = failures[i];
        peer_close(&cloud->peer);
        scene_run(&scene, MINUTE_MS);
        cloud->script = (struct script){0};
        SCENE_AWAIT(&scene, cloud->peer.is_ready, 10 * SECOND_MS);
        CHECK_NUMBER(cloud->peer.version, MQTT_5);
    }
    cloud->script.lacks_mqtt5 = true;
    peer_close(&cloud->peer);
    scene_publish(&scene, 1, 10, 1);
    scene_expect(&scene, &cloud->peer, 1, 10);
    CHECK_CONTAINS(scene_log(&scene), "3.1.1");
    scene_close(&scene);
}

static void a_fixed_protocol_never_falls_back(void)
{
    struct scene scene = scene_open(BRIDGE(", 'protocol': '5'"));
    scene.cloud->script.lacks_mqtt5 = true;
    scene_publish(&scene, 1, 1, 1);
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(scene.cloud->peer.inbox.count, 0);
    CHECK_CONTAINS(SCENE_REASON(&scene), "version");
    scene_close(&scene);
}

SUITE(TEST(connects_after_twenty_failures_of_every_kind),
      TEST(gives_up_after_the_attempts_allowed_and_keeps_the_backlog),
      TEST(reconnects_when_pings_flow_but_a_publish_is_never_answered),
      TEST(later_acknowledgements_do_not_hide_a_missing_one),
      TEST(states_a_distinct_reason_for_each_way_of_being_down),
      TEST(is_down_after_a_restart_and_when_the_link_goes_silent),
      TEST(a_hung_lookup_delays_neither_traffic_nor_stopping),
      TEST(looks_the_host_up_at_each_attempt), TEST(fails_over_to_the_next_url_and_back),
      TEST(coming_back_from_a_failover_loses_nothing),
      TEST(eighty_thousand_failures_use_nothing_up),
      TEST(falls_back_to_3_1_1_only_when_the_version_is_refused),
      TEST(a_fixed_protocol_never_falls_back))
