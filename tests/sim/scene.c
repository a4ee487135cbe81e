#include "scene.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PATIENCE_MS = 20 * MINUTE_MS,
    PAYLOAD_MAX = 64 * KIB,
};

struct scene scene_open(const char *members)
{
    struct scene scene = {.rig = rig_create(1)};
    scene.gateway = instance_add(scene.rig, "gateway");
    scene.faults = sim_faults(scene.gateway->node);
    scene.counts = sim_counts(scene.gateway->node);
    scene.cloud = upstream_add(scene.rig, "cloud");
    scene.sensor = client_add(scene.gateway, "sensor", MQTT_5);
    instance_configure(scene.gateway, "%s", members);
    instance_start(scene.gateway);
    return scene;
}

void scene_close(struct scene *scene)
{
    CHECK_TEXT(span_of(scene->rig->complaint), "");
    rig_destroy(scene->rig);
}

void scene_run(struct scene *scene, uint64_t duration_ms)
{
    sim_run(scene->rig->world, duration_ms);
}

uint64_t scene_now_ms(const struct scene *scene)
{
    return sim_now_ms(scene->rig->world);
}

void scene_stop(struct scene *scene)
{
    instance_stop(scene->gateway);
    SCENE_AWAIT(scene, !sim_is_running(scene->gateway->node), 10 * SECOND_MS);
    CHECK_NUMBER(scene->gateway->status, WEIR_OK);
}

void scene_start(struct scene *scene)
{
    instance_start(scene->gateway);
    scene_run(scene, 1);
    CHECK_TEXT(span_of(instance_is_serving(scene->gateway) ? "" : scene->gateway->fault.text), "");
}

void scene_restart(struct scene *scene, enum sim_crash crash)
{
    sim_crash(scene->gateway->node, crash);
    scene_start(scene);
}

struct client *scene_subscriber(struct scene *scene, const char *name, const char *filter,
                                uint8_t qos)
{
    struct client *client = client_add(scene->gateway, name, MQTT_5);
    client_subscribe(client, filter, qos);
    SCENE_AWAIT(scene, client->is_subscribed, MINUTE_MS);
    return client;
}

const struct peer *scene_consumer(struct scene *scene)
{
    return &scene_subscriber(scene, "consumer", "$queue/q", 1)->peer;
}

void scene_post(struct scene *scene, unsigned first, unsigned last, uint8_t qos)
{
    static char payload[PAYLOAD_MAX];
    REQUIRE(scene->padding_bytes + 16 < sizeof payload);
    for (unsigned number = first; number <= last; number++) {
        int size = snprintf(payload, sizeof payload, "%u", number);
        memset(payload + size, ' ', scene->padding_bytes);
        payload[(size_t)size + scene->padding_bytes] = '\0';
        client_publish(scene->sensor, SCENE_TOPIC, payload, qos);
    }
}

void scene_publish(struct scene *scene, unsigned first, unsigned last, uint8_t qos)
{
    scene_post(scene, first, last, qos);
    SCENE_AWAIT(scene, client_is_done(scene->sensor), PATIENCE_MS);
}

size_t scene_answers(const struct scene *scene, uint8_t reason)
{
    const struct letters *outbox = &scene->sensor->peer.outbox;
    size_t count = 0;
    for (size_t i = 0; i < outbox->count; i++)
        count += outbox->items[i].at_ms && outbox->items[i].reason == reason;
    return count;
}

unsigned letter_number(const struct letter *letter)
{
    return (unsigned)strtoul(letter->publish.payload.data, NULL, 10);
}

size_t scene_expect_at_least_once(struct scene *scene, const struct peer *peer, unsigned first,
                                  unsigned last)
{
    const struct letters *inbox = &peer->inbox;
    RIG_RUN_UNTIL(scene->rig,
                  inbox->count && letter_number(&inbox->items[inbox->count - 1]) == last,
                  PATIENCE_MS);
    scene_run(scene, 5 * SECOND_MS);
    unsigned next = first;
    size_t repeats = 0;
    for (size_t i = 0; i < inbox->count; i++) {
        unsigned number = letter_number(&inbox->items[i]);
        if (number < first || number > next) {
            CHECK_NUMBER(number, next);
            return repeats;
        }
        repeats += number < next;
        next += number == next;
    }
    CHECK_NUMBER(next - 1, last);
    return repeats;
}

void scene_expect(struct scene *scene, const struct peer *peer, unsigned first, unsigned last)
{
    CHECK_NUMBER(scene_expect_at_least_once(scene, peer, first, last), 0);
}

uint64_t scene_round_trip_ms(struct scene *scene, const struct client *subscriber)
{
    uint64_t start_ms = scene_now_ms(scene);
    size_t count = subscriber->peer.inbox.count;
    client_publish(scene->sensor, "local", "0", 0);
    SCENE_AWAIT(scene, subscriber->peer.inbox.count > count, MINUTE_MS);
    return scene_now_ms(scene) - start_ms;
}

const char *scene_retained(struct scene *scene, const char *topic)
{
    struct client *client = client_add(scene->gateway, "onlooker", MQTT_5);
    client->is_clean = true;
    client_subscribe(client, topic, 0);
    SCENE_AWAIT(scene, client->is_subscribed, MINUTE_MS);
    scene_run(scene, 20);
    client_set_offline(client, true);
    const struct letter *letter = client->peer.inbox.items;
    return letter && letter->publish.retain ? letter->publish.payload.data : "";
}

const char *scene_log(const struct scene *scene)
{
    return sim_log(scene->gateway->node);
}

size_t scene_log_lines(const struct scene *scene)
{
    size_t count = 0;
    for (const char *at = scene_log(scene); *at; at++)
        count += *at == '\n';
    return count;
}
