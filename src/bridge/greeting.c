/* CONNECT and CONNACK: credentials, the upstream's limits, and whose session it has. */
#include "base/fault.h"
#include "base/file.h"
#include "base/hash.h"
#include "bridge/private.h"
#include "route/inbound.h"

enum {
    WINDOW_USUAL_MAX = 4096,
    /* MQTT 3.1.1 cannot state its limit, and Mosquitto drops what goes over its own. */
    OLD_QOS_2_WINDOW = 20,
};

static bool read_password(struct bridge *bridge, struct arena *arena, span *password)
{
    const struct config_bridge *config = bridge->config;
    weir_fault fault;
    *password = span_of(config->password);
    if (!config->password_file)
        return true;
    weir_status status = file_read_all(bridge->hub->loop.port->files, config->password_file, arena,
                                       password, &fault);
    while (status == WEIR_OK && password->size > 0 &&
           strchr("\r\n", password->data[password->size - 1]))
        password->size--;
    if (status == WEIR_OK && password->size > MQTT_STRING_MAX)
        status =
            fault_set(&fault, WEIR_LIMIT, "%s is too long for a password", config->password_file);
    if (status != WEIR_OK)
        connection_drop(bridge, fault.text);
    return status == WEIR_OK;
}

void greeting_send(struct bridge *bridge)
{
    struct hub *hub = bridge->hub;
    char buffer[16];
    struct writer properties = {buffer, 0};
    property_write_number(&properties, PROPERTY_SESSION_EXPIRY, MQTT_NEVER_EXPIRES);
    property_write_number(&properties, PROPERTY_RECEIVE_MAXIMUM, RECEIVE_MAXIMUM);
    property_write_number(&properties, PROPERTY_MAXIMUM_PACKET_SIZE,
                          bridge->channel.max_input_bytes);
    bridge->keepalive_ms = bridge->config->keepalive_ms;
    struct connect connect = {.version = bridge->version,
                              .is_clean = bridge->cleans,
                              .keepalive_s =
                                  (uint16_t)MIN((bridge->keepalive_ms + 999) / 1000, UINT16_MAX),
                              .properties.bytes = {buffer, properties.size},
                              .client_id = bridge->session->identity.client_id,
                              .username = span_of(bridge->config->username)};
    struct arena arena = {.heap = hub->loop.heap, .use = HEAP_CONNECTION};
    if (read_password(bridge, &arena, &connect.password)) {
        if (connect.version < MQTT_5 && connect.password.data && !connect.username.data)
            connect.username = SPAN("");
        struct writer writer = {0};
        connect_write(&writer, &connect);
        /* An identifier that a crash took would leave its session upstream for ever. */
        bool awaits_store = bridge->upstream == 0 && store_failures(hub->store) == 0;
        writer = channel_writer(hub, &bridge->channel, writer.size,
                                awaits_store ? store_commit(hub->store) : 0);
        connect_write(&writer, &connect);
    }
    arena_release(&arena);
}

static void handle_refusal(struct bridge *bridge, const struct connack *connack)
{
    if (connack->reason == REASON_UNSUPPORTED_VERSION && bridge->version == MQTT_5 &&
        !bridge->config->protocol) {
        log_warning(&bridge->hub->loop,
                    "bridge %s: the upstream refuses MQTT 5, so 3.1.1 is used, which has no "
                    "properties",
                    bridge->config->name);
        bridge->version = MQTT_3_1_1;
        connection_close(bridge);
        return;
    }
    span text = properties_text(&connack->properties, PROPERTY_REASON_STRING);
    weir_fault why;
    fault_set(&why, WEIR_REFUSED, "the upstream refused the login: %s (0x%02X)%s%.*s",
              reason_text(connack->reason), connack->reason, text.size ? ": " : "", SPAN_ARG(text));
    connection_drop(bridge, why.text);
}

/* Returns false if the upstream cannot be bridged to. */
static bool take_limits(struct bridge *bridge, const struct properties *properties)
{
    const struct config_bridge *config = bridge->config;
    struct channel *channel = &bridge->channel;
    bridge->qos = (uint8_t)MIN(config->qos, properties_number(properties, PROPERTY_MAXIMUM_QOS, 2));
    bridge->keeps_retain =
        config->keeps_retain && properties_number(properties, PROPERTY_RETAIN_AVAILABLE, 1);
    uint32_t keepalive_s = properties_number(properties, PROPERTY_SERVER_KEEPALIVE, 0);
    if (keepalive_s > 0) /* [MQTT-3.2.2-21] */
        bridge->keepalive_ms = MIN(bridge->keepalive_ms, keepalive_s * UINT64_C(1000));
    channel->max_output_bytes =
        properties_number(properties, PROPERTY_MAXIMUM_PACKET_SIZE, MQTT_BODY_MAX);
    if (config->max_packet_bytes)
        channel->max_output_bytes =
            (uint32_t)MIN(channel->max_output_bytes, config->max_packet_bytes);

    uint64_t window = MIN(hub_window_max(bridge->hub), WINDOW_USUAL_MAX);
    if (channel->version < MQTT_5 && bridge->qos == 2)
        window = OLD_QOS_2_WINDOW;
    if (config->max_in_flight)
        window = config->max_in_flight;
    channel->window =
        (uint16_t)MIN(window, properties_number(properties, PROPERTY_RECEIVE_MAXIMUM, UINT16_MAX));

    bool keeps_session = properties_number(properties, PROPERTY_SESSION_EXPIRY, 1) > 0;
    bridge->guarantee = bridge->qos == 2 && keeps_session ? "once and only once" : "at least once";
    return bridge->qos > 0;
}

/* All that is unfinished goes again from the beginning. */
static void forget_session(struct bridge *bridge)
{
    struct flow *flow = bridge->session->flow;
    uint64_t repeats = 0;
    OUTBOX_EACH (slot, &flow->outbox) {
        repeats += slot->qos == 2 && slot->was_sent;
        if (slot->state == SLOT_RELEASING)
            outbox_set(&flow->outbox, slot, SLOT_PUBLISHING, false);
    }
    if (flow->outbox.count > 0 || flow->received.members > 0)
        entry_touch(bridge->hub->store, &flow->flight);
    ranges_release(&flow->received, bridge->hub->loop.heap);
    bridge->has_subscribed = false;
    bridge_count_repeats(bridge, repeats);
}

/* A session that this bridge's state does not match may hold QoS 2 identifiers, and would take new
 * messages for repeats. Returns false if it has to be ended first. */
static bool take_session(struct bridge *bridge, bool has_session)
{
    uint64_t upstream = hash_bytes(span_of(bridge->config->urls.items[bridge->url].text), 0) | 1;
    bool has_moved = upstream != bridge->upstream;
    bool is_stale = has_session && has_moved && (bridge->upstream == 0 || bridge->upstreams_differ);
    if (bridge->cleans) {
        has_session = bridge->cleans = false;
        if (bridge->version < MQTT_5) /* where a clean session cannot be a lasting one */
            return false;
    } else if (is_stale && bridge->qos == 2) {
        bridge->cleans = true;
        return false;
    }
    if (!has_session || is_stale)
        forget_session(bridge);
    if (has_moved) {
        bridge->upstreams_differ |= !has_session && bridge->upstream != 0;
        bridge->upstream = upstream;
        entry_touch(bridge->hub->store, &bridge->entry);
    }
    return true;
}

void greeting_handle(struct bridge *bridge, const struct connack *connack)
{
    if (connack->reason != REASON_SUCCESS) {
        handle_refusal(bridge, connack);
        return;
    }
    if (!take_limits(bridge, &connack->properties)) {
        connection_drop(bridge, "the upstream offers only QoS 0, which confirms nothing");
        return;
    }
    if (!take_session(bridge, connack->has_session)) {
        connection_close(bridge);
        return;
    }
    OUTBOX_EACH (slot, bridge_outbox(bridge)) {
        if (slot->state != SLOT_RELEASING)
            slot->qos = MIN(slot->qos, bridge->qos);
    }
    bridge->stage = BRIDGE_SUBSCRIBING;
    bridge->failures = 0;
    bridge->connected_ms = bridge->hub->loop.now_ms;
    trial_connected(bridge);
    delivery_attach(bridge->hub, bridge->session, &bridge->channel);
    greeting_announce(bridge);
    downlink_subscribe(bridge);
    connection_advance(bridge);
}

void greeting_announce(struct bridge *bridge)
{
    bridge_announce(bridge, WEIR_LOG_INFO, "connected to %s with MQTT %s at QoS %u: %s",
                    bridge->config->urls.items[bridge->url].text,
                    bridge->version == MQTT_5 ? "5" : "3.1.1", bridge->qos, bridge->guarantee);
}
