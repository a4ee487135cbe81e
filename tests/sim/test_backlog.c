/* A bridge's backlog outlives outages and restarts, drains, and arrives once. */
#include "scene.h"

#define MINIMAL_BRIDGE "'bridges': [{" SCENE_BRIDGE "}]"

static void drains_by_itself_with_the_window_full(void)
{
    struct scene scene = scene_open(BRIDGE(", 'max_in_flight': 40"));
    struct upstream *cloud = scene.cloud;
    upstream_set_down(cloud, true);
    scene_publish(&scene, 1, 50000, 0);
    scene_run(&scene, 20 * SECOND_MS);
    sim_clear_log(scene.gateway->node);
    sim_faults(cloud->peer.node)->latency_ms = 50;
    upstream_set_down(cloud, false);
    SCENE_AWAIT(&scene, cloud->peer.is_ready, 3 * SECOND_MS);
    SCENE_AWAIT(&scene, cloud->peer.inbox.count > 0, 200);
    /* Each window takes two round trips, of at most 200 ms. */
    SCENE_AWAIT(&scene, cloud->peer.inbox.count == 50000, 50000 / 40 * 400);
    scene_expect(&scene, &cloud->peer, 1, 50000);
    CU_ASSERT(cloud->peak_in_flight <= 40);
    CU_ASSERT(scene_log_lines(&scene) < 10);
    scene_close(&scene);
}

static void catches_up_with_live_traffic_at_half_the_rate(void)
{
    struct scene scene = scene_open(BRIDGE(", 'max_rate': 200"));
    upstream_set_down(scene.cloud, true);
    unsigned count = 2000;
    scene_publish(&scene, 1, count, 1);
    upstream_set_down(scene.cloud, false);
    for (; count < 5000; count += 10) {
        scene_post(&scene, count + 1, count + 10, 1);
        scene_run(&scene, 100);
    }
    CU_ASSERT(scene.cloud->peer.inbox.count >= count - 10);
    scene_expect(&scene, &scene.cloud->peer, 1, count);
    scene_close(&scene);
}

static void outlives_a_stop_a_kill_and_a_power_cut(void)
{
    for (int forgets = 0; forgets <= 1; forgets++) {
        struct scene scene = scene_open(BRIDGE(", 'subscribe': [{'topic': 'commands/#'}]"));
        scene.cloud->script.forgets_sessions = forgets;
        SCENE_AWAIT(&scene, scene.cloud->packets[PACKET_SUBSCRIBE] == 1, SECOND_MS);
        upstream_set_down(scene.cloud, true);
        scene_publish(&scene, 1, 1000, 1);
        scene_stop(&scene);
        scene_start(&scene);
        scene_publish(&scene, 1001, 1007, 1);
        scene_restart(&scene, SIM_KILL);
        scene_publish(&scene, 1008, 1014, 1);
        scene_restart(&scene, SIM_POWER_CUT);
        upstream_set_down(scene.cloud, false);
        scene_expect(&scene, &scene.cloud->peer, 1, 1014);
        CU_ASSERT(!forgets || scene.cloud->packets[PACKET_SUBSCRIBE] == 2);
        scene_close(&scene);
    }
}

static void a_minimal_bridge_keeps_qos_0_from_before_its_first_connection(void)
{
    struct scene scene = scene_open(MINIMAL_BRIDGE);
    upstream_set_down(scene.cloud, true);
    scene_publish(&scene, 1, 5000, 0);
    scene_publish(&scene, 5001, 10000, 1);
    upstream_set_down(scene.cloud, false);
    scene_expect(&scene, &scene.cloud->peer, 1, 10000);
    scene_close(&scene);
}

static void a_link_that_goes_silent_while_draining_loses_nothing(void)
{
    static const char *const members[] = {
        BRIDGE(", 'keepalive': '10s', 'max_in_flight': 20, 'qos': 1"),
        BRIDGE(", 'keepalive': '10s', 'max_in_flight': 20")};
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        struct scene scene = scene_open(members[i]);
        struct upstream *cloud = scene.cloud;
        upstream_set_down(cloud, true);
        scene_publish(&scene, 1, 2000, 1);
        upstream_set_down(cloud, false);
        SCENE_AWAIT(&scene, cloud->peer.inbox.count > 700, MINUTE_MS);
        sim_black_hole(scene.gateway->node, cloud->peer.node, 60 * MINUTE_MS);
        SCENE_AWAIT(&scene, cloud->packets[PACKET_CONNECT] == 2, 21 * SECOND_MS);
        CU_ASSERT(scene_expect_at_least_once(&scene, &cloud->peer, 1, 2000) <= (i == 0 ? 20 : 0));
        scene_close(&scene);
    }
}

static void resends_all_that_is_unfinished_when_the_session_is_lost(void)
{
    struct scene scene = scene_open(BRIDGE(""));
    struct upstream *cloud = scene.cloud;
    upstream_set_down(cloud, true);
    scene_publish(&scene, 1, 5, 1);
    cloud->script.closing_packet = PACKET_PUBREL;
    upstream_set_down(cloud, false);
    SCENE_AWAIT(&scene, cloud->packets[PACKET_PUBREL], MINUTE_MS);
    size_t unfinished = cloud->peer.inbox.count;
    cloud->script = (struct script){.forgets_sessions = true};
    scene_run(&scene, MINUTE_MS);
    CHECK_NUMBER(scene_expect_at_least_once(&scene, &cloud->peer, 1, 5), unfinished);

    span ids[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        span properties = cloud->peer.inbox.items[i * unfinished].publish.properties.bytes;
        REQUIRE(properties_find_user(properties, SPAN("weir-id"), &ids[i]));
    }
    CU_ASSERT(span_equal(ids[0], ids[1]));
    CU_ASSERT(span_starts_with(ids[0], span_of(cloud->client_id)));
    scene_close(&scene);
}

/* The sensor publishes number 1 with this weir-id, or a bridge's, and awaits the answer. */
static void publish_with_id(struct scene *scene, span id)
{
    char properties[256];
    struct writer writer = {properties, 0};
    property_write_user(&writer, SPAN("weir-id"), id);
    peer_post(&scene->sensor->peer,
              &(struct publish){SPAN(SCENE_TOPIC), SPAN("1"), .qos = 1,
                                .properties.bytes = {properties, writer.size}});
    SCENE_AWAIT(scene, client_is_done(scene->sensor), MINUTE_MS);
    scene_run(scene, SECOND_MS);
}

static span weir_id_of(const struct peer *peer, size_t index)
{
    span id = {0};
    REQUIRE(index < peer->inbox.count);
    REQUIRE(properties_find_user(peer->inbox.items[index].publish.properties.bytes, SPAN("weir-id"),
                                 &id));
    return id;
}

static void weir_id_replaces_a_clients_and_is_never_used_twice(void)
{
    struct scene scene = scene_open(BRIDGE(", 'client_id': 'site7'"));
    publish_with_id(&scene, SPAN("forged"));
    scene_stop(&scene);
    for (const char *path; strcmp(path = sim_file_path(scene.gateway->node, 0), "/etc") < 0;)
        sim_remove_file(scene.gateway->node, path);
    scene_start(&scene);
    publish_with_id(&scene, SPAN("forged"));
    span first = weir_id_of(&scene.cloud->peer, 0);
    CU_ASSERT(span_starts_with(first, SPAN("site7")));
    CU_ASSERT(!span_equal(first, weir_id_of(&scene.cloud->peer, 1)));
    scene_close(&scene);
}

static void drops_a_repeated_weir_id_only_from_the_client_that_it_names(void)
{
    struct scene source = scene_open(BRIDGE(", 'client_id': 'sensor'"));
    scene_publish(&source, 1, 2, 1);
    scene_expect(&source, &source.cloud->peer, 1, 2);

    struct scene scene = scene_open("'queues': [{'name': 'all', 'topic': '#'}]");
    const struct letters *inbox =
        &scene_subscriber(&scene, "consumer", "$queue/all", 2)->peer.inbox;
    publish_with_id(&scene, weir_id_of(&source.cloud->peer, 0));
    publish_with_id(&scene, weir_id_of(&source.cloud->peer, 0));
    CHECK_NUMBER(inbox->count, 1);

    scene_restart(&scene, SIM_POWER_CUT);
    scene.sensor->is_clean = true;
    scene_run(&scene, 10 * SECOND_MS);
    publish_with_id(&scene, weir_id_of(&source.cloud->peer, 0));
    publish_with_id(&scene, weir_id_of(&source.cloud->peer, 1));
    CHECK_NUMBER(inbox->count, 2);
    CHECK_NUMBER(scene_answers(&scene, REASON_SUCCESS), 4);

    scene.sensor = client_add(scene.gateway, "stranger", MQTT_5);
    publish_with_id(&scene, weir_id_of(&source.cloud->peer, 1));
    CHECK_NUMBER(inbox->count, 3);
    scene_close(&scene);
    scene_close(&source);
}

static void commands_come_down_once_through_power_cuts(void)
{
    struct scene scene =
        scene_open(BRIDGE(", 'subscribe': [{'topic': 'commands/#', 'to': 'local/{1}', 'qos': 2}]"));
    struct client *actuator = scene_subscriber(&scene, "actuator", "local/valve", 2);
    SCENE_AWAIT(&scene, scene.cloud->packets[PACKET_SUBSCRIBE], SECOND_MS);
    for (unsigned number = 1; number <= 60; number++) {
        const char digits[] = {(char)('0' + number / 10), (char)('0' + number % 10)};
        peer_post(&scene.cloud->peer,
                  &(struct publish){SPAN("commands/valve"), {digits, sizeof digits}, .qos = 2});
        scene_run(&scene, number % 30);
        scene_restart(&scene, SIM_POWER_CUT);
        scene_run(&scene, 3 * SECOND_MS);
    }
    scene_expect(&scene, &actuator->peer, 1, 60);
    scene_close(&scene);
}

SUITE(TEST(drains_by_itself_with_the_window_full),
      TEST(catches_up_with_live_traffic_at_half_the_rate),
      TEST(outlives_a_stop_a_kill_and_a_power_cut),
      TEST(a_minimal_bridge_keeps_qos_0_from_before_its_first_connection),
      TEST(a_link_that_goes_silent_while_draining_loses_nothing),
      TEST(resends_all_that_is_unfinished_when_the_session_is_lost),
      TEST(weir_id_replaces_a_clients_and_is_never_used_twice),
      TEST(drops_a_repeated_weir_id_only_from_the_client_that_it_names),
      TEST(commands_come_down_once_through_power_cuts))
