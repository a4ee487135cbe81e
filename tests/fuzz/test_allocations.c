/* Fails each allocation of a broker's life in turn. It must not crash or leak, and must in the end
 * deliver all that it acknowledged. */
#include <stdio.h>

#include "client.h"
#include "fuzz.h"
#include "gateway.h"
#include "scarcity.h"
#include "support/suite.h"
#include "upstream.h"

enum {
    ACT_MS = 400,
    LONG_BYTES = 9000, /* so that it comes in parts, and segments fill */
};

struct story {
    struct rig *rig;
    struct instance *gateway;
    struct upstream *far;
    struct client *sensor, *subscriber, *consumer, *latecomer;
    unsigned count;
};

static void start(struct story *story)
{
    while (!gateway_start(story->gateway))
        FUZZ_CHECK(story->gateway->status == WEIR_NO_MEMORY, story->gateway->fault.text);
}

/* Each goes by a divert to the queues and the bridge, and is retained under a topic of its own. */
static void publish(struct story *story, size_t pad_bytes)
{
    static char payload[LONG_BYTES + 32];
    char topic[16];
    snprintf(topic, sizeof topic, "c/%u", story->count);
    snprintf(payload, sizeof payload, "{\"t\": %u,%*s\"l\": [0, 1]}", story->count++,
             (int)pad_bytes, "");
    peer_post(&story->sensor->peer,
              &(struct publish){
                  .topic = span_of(topic), .payload = span_of(payload), .qos = 2, .retain = true});
    sim_wake(story->sensor->peer.node);
}

static void act(struct story *story)
{
    publish(story, 0);
    publish(story, LONG_BYTES);
    sim_run(story->rig->world, ACT_MS);
}

/* A client that logs in, leaves a will, uses a selector and a share, and goes without a word. */
static void pay_visit(struct story *story)
{
    struct peer *peer = rig_alloc(story->rig, sizeof *peer, peer_release);
    peer_init(peer, story->rig, "visitor");
    weir_address address = sim_address(story->gateway->node, RIG_PORT);
    weir_handle socket = WEIR_NO_HANDLE;
    peer->port->connect(peer->port, &address, &socket);
    sim_run(story->rig->world, 10);
    span bytes = SPAN("\x10\x27\0\4MQTT\5\xCC\0\0\5\x11\0\0\0\1\0\1v\0\0\3q/w\0\1!\0\3ana\0\2pw"
                      "\x82\x25\0\1\0\0\x0F$select/hot/c/#\1\0\x0D$share/g/c/no\1"
                      "\x32\x0F\0\3x/1\0\1\0{\"t\":1}");
    peer->port->send(peer->port, socket, &bytes, 1, &(size_t){0});
    sim_run(story->rig->world, 50);
    peer->port->close(peer->port, socket);
}

static bool has_topic(const struct peer *peer, char first, unsigned number)
{
    char topic[16];
    snprintf(topic, sizeof topic, "%c/%u", first, number);
    for (size_t i = 0; i < peer->inbox.count; i++) {
        if (span_equal(peer->inbox.items[i].publish.topic, span_of(topic)))
            return true;
    }
    return false;
}

/* NULL, or who lacks a message that was acknowledged. */
static const char *find_loss(const struct story *story)
{
    const struct letters *sent = &story->sensor->peer.outbox;
    for (unsigned i = 0; i < sent->count; i++) {
        if (sent->items[i].state != LETTER_DONE)
            return "the sensor, of its answer";
        if (!letter_is_accepted(&sent->items[i]))
            continue;
        if (!has_topic(&story->subscriber->peer, 'c', i))
            return "the subscriber";
        if (!has_topic(&story->consumer->peer, 'q', i))
            return "the queue's consumer";
        if (!has_topic(&story->far->peer, 'u', i))
            return "the upstream";
        if (!has_topic(&story->latecomer->peer, 'c', i))
            return "the retained store";
    }
    return NULL;
}

static struct client *add_reader(struct story *story, const char *name, const char *filter)
{
    struct client *client = client_add(story->gateway, name, MQTT_5);
    client_subscribe(client, filter, 2);
    return client;
}

static void tell(struct story *story)
{
    start(story);
    story->subscriber = add_reader(story, "subscriber", "$select/(payload.t >= 0)/c/#");
    RIG_RUN_UNTIL(story->rig, story->subscriber->is_subscribed, GATEWAY_PATIENCE_MS);
    story->sensor = client_add(story->gateway, "sensor", MQTT_5);
    act(story);
    pay_visit(story);
    peer_post(&story->far->peer, &(struct publish){.topic = SPAN("d/order"), .qos = 2});
    client_set_offline(story->subscriber, true);
    upstream_set_down(story->far, true);
    act(story);
    gateway_configure(story->gateway, 1);
    gateway_reload(story->gateway);
    publish(story, 0);
    sim_run(story->rig->world, ACT_MS);
    sim_crash(story->gateway->node, SIM_POWER_CUT);
    start(story);
    upstream_set_down(story->far, false);
    client_set_offline(story->subscriber, false);
    story->consumer = add_reader(story, "consumer", "$queue/q/a");
    act(story);
    RIG_RUN_UNTIL(story->rig, client_is_done(story->sensor), GATEWAY_PATIENCE_MS);
    story->latecomer = add_reader(story, "latecomer", "c/+");
    RIG_RUN_UNTIL(story->rig, !find_loss(story), GATEWAY_PATIENCE_MS);
}

/* Returns false once the story is over before the first failure is due. */
static bool run_story(size_t spared, size_t failing)
{
    struct story story = {.rig = rig_create(1)};
    story.gateway = gateway_add(story.rig);
    story.far = upstream_add(story.rig, "far");
    scarcity_plan(spared, failing);
    tell(&story);
    const char *loss = find_loss(&story);
    if (loss)
        fprintf(stderr, "%s\nwith %zu failures after %zu allocations, there is a loss to %s\n",
                sim_log(story.gateway->node), failing, spared, loss);
    CU_ASSERT_PTR_NULL(loss);
    gateway_stop(story.gateway);
    bool has_failed = scarcity_failures() > 0;
    for (size_t i = 0; !has_failed && i < story.count; i++)
        CU_ASSERT_TRUE(letter_is_accepted(&story.sensor->peer.outbox.items[i]));
    rig_destroy(story.rig);
    return has_failed;
}

static void fail_in_turn(size_t failing, size_t stride)
{
    size_t spared = 0;
    while (run_story(spared, failing))
        spared += stride;
    printf("%zu allocations ", spared);
    CU_ASSERT_TRUE(spared > 500);
}

static void each_allocation_may_fail(void)
{
    fail_in_turn(1, 1);
}

static void many_in_a_row_may_fail(void)
{
    fail_in_turn(12, 7);
}

SUITE(TEST(each_allocation_may_fail), TEST(many_in_a_row_may_fail))
