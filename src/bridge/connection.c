/* A bridge's link: attempts, back-off, the packets that come, and noticing that none do. */
#include "base/fault.h"
#include "bridge/private.h"
#include "route/inbound.h"

enum {
    PATIENCE_MAX = 4,
    LOOKS_PER_TIMEOUT = 4,
    /* A PUBREL may wait behind a whole window of messages. */
    RELEASE_TIMEOUT_FACTOR = 10,
};

static struct bridge *bridge_of(struct channel *channel)
{
    return OWNER_OF(channel, struct bridge, channel);
}

static const struct config_url *url_of(const struct bridge *bridge)
{
    return &bridge->config->urls.items[bridge->url];
}

static uint8_t first_version(const struct bridge *bridge)
{
    return bridge->config->protocol ? bridge->config->protocol : MQTT_5;
}

/* Losing it ----------------------------------------------------------------------------------- */

static void schedule_attempt(struct bridge *bridge)
{
    const struct config_bridge *config = bridge->config;
    struct loop *loop = &bridge->hub->loop;
    bridge->stage = BRIDGE_STOPPED;
    if (bridge->is_stopping)
        return;
    if (config->reconnect_attempts >= 0 && bridge->failures > config->reconnect_attempts) {
        bridge_announce(bridge, WEIR_LOG_ERROR,
                        "it has used up reconnect_attempts, and its queue is kept; the last "
                        "failure was: %s",
                        bridge->reason.text);
        return;
    }
    /* Jitter keeps a fleet from coming back all at once. */
    uint64_t least_ms = MAX(bridge->backoff_ms / 2, config->reconnect_min_ms);
    uint64_t most_ms = MAX(bridge->backoff_ms, least_ms);
    bridge->backoff_ms = MIN(most_ms * 2, config->reconnect_max_ms);
    bridge->stage = BRIDGE_WAITING;
    loop_after(loop, &bridge->timer, least_ms + loop_random(loop) % (most_ms - least_ms + 1));
}

void connection_close(struct bridge *bridge)
{
    struct hub *hub = bridge->hub;
    enum bridge_stage stage = bridge->stage;
    loop_cancel(&hub->loop, &bridge->timer);
    loop_cancel(&hub->loop, &bridge->pace);
    loop_cancel(&hub->loop, &bridge->second_try);
    loop_cancel(&hub->loop, &bridge->trial.pause);
    if (stage == BRIDGE_CLOSING)
        return;
    if (stage < BRIDGE_GREETING || stage == BRIDGE_STOPPED) {
        dialer_cancel(bridge->dialer);
        schedule_attempt(bridge);
        return;
    }
    if (!bridge->channel.failure && bridge->channel.window > 0)
        channel_send_ack(hub, &bridge->channel, PACKET_DISCONNECT, 0, REASON_SUCCESS,
                         COMMIT_UNORDERED);
    delivery_detach(bridge->session);
    channel_close(hub, &bridge->channel);
    bridge->stage = BRIDGE_CLOSING;
}

void connection_drop(struct bridge *bridge, const char *why)
{
    const struct config_bridge *config = bridge->config;
    const char *url = url_of(bridge)->text;
    bool was_connected = bridge_is_connected(bridge);
    if (was_connected && bridge->hub->loop.now_ms - bridge->connected_ms > config->reconnect_max_ms)
        bridge->backoff_ms = 0;
    /* One that takes a connection and then nothing is no better than one that is down. */
    if (config->urls.count > 1 && (!was_connected || bridge->trial.losses > 1)) {
        bridge->url = (bridge->url + 1) % config->urls.count;
        bridge->version = first_version(bridge);
        bridge->cleans = false;
    }
    bridge->failures++;
    bool has_channel = bridge->stage >= BRIDGE_GREETING;
    if (has_channel)
        connection_close(bridge);
    bridge_announce(bridge, WEIR_LOG_WARNING, "%s: %s", url, why);
    if (!has_channel)
        connection_close(bridge);
}

static void lose(struct bridge *bridge, bool is_answering, const char *why)
{
    weir_fault fault;
    fault_set(&fault, WEIR_CLOSED, "%s%s", why, trial_lost(bridge, is_answering));
    if (bridge->stage == BRIDGE_GREETING)
        fault_set(&fault, WEIR_CLOSED, "no CONNACK: %s", why);
    if (bridge->stage == BRIDGE_SUBSCRIBING)
        fault_set(&fault, WEIR_CLOSED, "after SUBSCRIBE, which may be forbidden: %s", why);
    connection_drop(bridge, fault.text);
}

/* Watching it --------------------------------------------------------------------------------- */

/* Whether the answer that is awaited may be behind a large packet that is still coming down. */
static bool is_downloading(const struct bridge *bridge, uint64_t timeout_ms)
{
    const struct channel *channel = &bridge->channel;
    return (channel->input || channel->unwanted_bytes > 0) &&
           channel_silence_ms(bridge->hub, channel) < timeout_ms / 2;
}

static bool is_overdue(struct bridge *bridge, uint64_t timeout_ms)
{
    uint64_t now_ms = bridge->hub->loop.now_ms;
    const struct outbox *outbox = bridge_outbox(bridge);
    const struct slot *oldest = outbox_next(outbox, NULL);
    while (oldest && !oldest->is_on_wire)
        oldest = outbox_next(outbox, oldest);
    uint32_t watched = oldest ? oldest->serial * 2 + (oldest->state == SLOT_RELEASING) : 0;
    /* While the store fails, what is held for it has not been sent. */
    if (!oldest || watched != bridge->watched || store_failures(bridge->hub->store) > 0) {
        bridge->watched = watched;
        bridge->watched_ms = now_ms;
        return false;
    }
    bool is_moving = oldest->state == SLOT_RELEASING && now_ms - bridge->acked_ms < timeout_ms;
    return now_ms - bridge->watched_ms >= timeout_ms * (is_moving ? RELEASE_TIMEOUT_FACTOR : 1);
}

void connection_watch(struct bridge *bridge)
{
    struct loop *loop = &bridge->hub->loop;
    uint64_t delay_ms = bridge->pinged_ms + bridge->keepalive_ms - loop->now_ms;
    delay_ms = MIN(delay_ms, bridge->keepalive_ms / 2);
    if (bridge_outbox(bridge)->count > 0 || bridge->is_sending)
        delay_ms = MIN(delay_ms, bridge->config->ack_timeout_ms / LOOKS_PER_TIMEOUT + 1);
    if (!timer_is_armed(&bridge->timer) || bridge->timer.due_ms > loop->now_ms + delay_ms)
        loop_after(loop, &bridge->timer, MAX(delay_ms, 1));
}

static void look(struct bridge *bridge)
{
    struct hub *hub = bridge->hub;
    uint64_t silence_ms = channel_silence_ms(hub, &bridge->channel);
    uint64_t timeout_ms = bridge->config->ack_timeout_ms << bridge->patience;
    bool is_dead = silence_ms >= (bridge->keepalive_ms * 3 / 2) << bridge->patience;
    if (is_dead || (is_overdue(bridge, timeout_ms) && !is_downloading(bridge, timeout_ms))) {
        bool is_answering = !is_dead && silence_ms < timeout_ms / 2 + bridge->keepalive_ms / 4;
        /* Silence may only mean that a large message is still on its way up a slow link. */
        if (!is_answering && bridge->has_sent_large && bridge->patience < PATIENCE_MAX)
            bridge->patience++;
        lose(bridge, is_answering,
             is_dead ? "no answer within the keepalive" : "no acknowledgement within ack_timeout");
        return;
    }
    /* A ping half way to a timeout tells a dead link from an upstream that ignores a message. */
    uint64_t waited_ms = hub->loop.now_ms - bridge->watched_ms;
    if (hub->loop.now_ms - bridge->pinged_ms >= bridge->keepalive_ms ||
        waited_ms >= timeout_ms / 2) {
        channel_send_ping(hub, &bridge->channel, PACKET_PINGREQ);
        bridge->pinged_ms = hub->loop.now_ms;
    }
    bridge->is_sending = false;
    connection_watch(bridge);
}

static void timer_expired(struct loop *loop, struct timer *timer)
{
    struct bridge *bridge = OWNER_OF(timer, struct bridge, timer);
    uint64_t timeout_ms = bridge->config->connect_timeout_ms;
    if (bridge->stage == BRIDGE_WAITING) {
        bridge->stage = BRIDGE_DIALING;
        dialer_start(bridge->dialer, url_of(bridge), &bridge->channel.link);
    } else if (bridge->stage == BRIDGE_FLOWING) {
        look(bridge);
    } else if (is_downloading(bridge, timeout_ms)) {
        channel_send_ping(bridge->hub, &bridge->channel, PACKET_PINGREQ);
        loop_after(loop, timer, timeout_ms);
    } else {
        lose(bridge, false, "no answer within connect_timeout");
    }
}

void connection_advance(struct bridge *bridge)
{
    struct hub *hub = bridge->hub;
    if (bridge->stage == BRIDGE_SUBSCRIBING && bridge->has_subscribed) {
        bridge->stage = BRIDGE_CHECKING;
        if (bridge->trial.is_isolating) {
            channel_send_ping(hub, &bridge->channel, PACKET_PINGREQ);
            return;
        }
    }
    if (bridge->stage != BRIDGE_CHECKING)
        return;
    bridge->stage = BRIDGE_FLOWING;
    bridge->pinged_ms = bridge->watched_ms = bridge->acked_ms = hub->loop.now_ms;
    loop_cancel(&hub->loop, &bridge->timer);
    connection_watch(bridge);
    trial_resume(bridge);
}

/* What comes over it -------------------------------------------------------------------------- */

static void handle_ack(struct bridge *bridge, const struct frame *frame, struct ack *ack)
{
    bool is_first_answer = frame->type == PACKET_PUBACK || frame->type == PACKET_PUBREC;
    struct slot *slot = is_first_answer ? outbox_find(bridge_outbox(bridge), ack->id) : NULL;
    if (frame->type != PACKET_PUBREL)
        bridge->acked_ms = bridge->hub->loop.now_ms;
    if (slot && slot->state == SLOT_PUBLISHING) {
        /* Some brokers answer so when they still hold the message that is being resent. */
        if (frame->type == PACKET_PUBREC && ack->reason == REASON_PACKET_ID_IN_USE)
            ack->reason = REASON_SUCCESS;
        if (REASON_IS_FAILURE(ack->reason)) {
            trial_refused(bridge, slot, ack->reason);
            return;
        }
        bridge->backoff_ms = 0;
        bridge->patience = 0;
        bridge->counts.sent++;
        trial_accepted(bridge, slot);
    }
    inbound_ack(router_of(bridge->hub), bridge->session, frame, ack);
    if (bridge->stage == BRIDGE_FLOWING && bridge_outbox(bridge)->refused > 0)
        trial_resume(bridge);
}

static void handle_disconnect(struct bridge *bridge, const struct ack *ack)
{
    span text = properties_text(&ack->properties, PROPERTY_REASON_STRING);
    weir_fault why;
    fault_set(&why, WEIR_CLOSED, "the upstream disconnected: %s (0x%02X)%s%.*s",
              reason_text(ack->reason), ack->reason, text.size ? ": " : "", SPAN_ARG(text));
    bool is_about_message =
        ack->reason != REASON_SHUTTING_DOWN && ack->reason != REASON_TAKEN_OVER &&
        ack->reason != REASON_QUOTA_EXCEEDED && ack->reason != REASON_RATE_TOO_HIGH &&
        ack->reason != REASON_SERVER_BUSY;
    lose(bridge, is_about_message, why.text);
}

/* Returns false, with the fault, for a bad packet. */
static bool dispatch(struct bridge *bridge, const struct frame *frame, struct packet_fault *fault)
{
    uint8_t version = bridge->channel.version;
    union {
        struct connack connack;
        struct publish publish;
        struct listing listing;
        struct ack ack;
    } packet;
    *fault = (struct packet_fault){REASON_PROTOCOL_ERROR, "packet type", "is not expected", 0};
    if (bridge->stage == BRIDGE_GREETING) {
        if (frame->type != PACKET_CONNACK || !connack_parse(frame, version, &packet.connack, fault))
            return false;
        greeting_handle(bridge, &packet.connack);
    } else if (frame->type == PACKET_PUBLISH &&
               publish_parse(frame, version, &packet.publish, fault)) {
        downlink_handle_publish(bridge, &packet.publish);
    } else if (frame->type >= PACKET_PUBACK && frame->type <= PACKET_PUBCOMP &&
               ack_parse(frame, version, &packet.ack, fault)) {
        handle_ack(bridge, frame, &packet.ack);
    } else if (frame->type == PACKET_SUBACK &&
               listing_parse(frame, version, &packet.listing, fault)) {
        downlink_handle_suback(bridge, &packet.listing);
    } else if (frame->type == PACKET_DISCONNECT && ack_parse(frame, version, &packet.ack, fault)) {
        handle_disconnect(bridge, &packet.ack);
    } else if (frame->type == PACKET_PINGRESP && ping_parse(frame, fault)) {
        connection_advance(bridge);
    } else {
        return false;
    }
    return true;
}

static void handle_packet(struct hub *hub, struct channel *channel, const struct frame *frame)
{
    struct packet_fault fault;
    if (!dispatch(bridge_of(channel), frame, &fault))
        channel_reject(hub, channel, frame, &fault);
}

static void handle_drained(struct hub *hub, struct channel *channel)
{
    delivery_wake(hub, bridge_of(channel)->session);
}

static void handle_broken(struct hub *hub, struct channel *channel, uint8_t reason, const char *why)
{
    (void)hub;
    bool is_theirs = channel->failure == WEIR_CLOSED || channel->failure == WEIR_RESET;
    lose(bridge_of(channel), is_theirs && !reason, why);
}

/* Hanging up would only bring the message again, as the first thing on each connection, and so stop
 * the uplink too. The reason stands until the next connection, which brings the message again. */
static bool pass_over(struct hub *hub, struct channel *channel, size_t size)
{
    struct bridge *bridge = bridge_of(channel);
    if (!bridge_is_connected(bridge))
        return false;
    hub->loop.counters[COUNTER_REFUSED_FULL]++;
    bridge_announce(bridge, WEIR_LOG_WARNING,
                    "it passed over a message of %zu bytes, which may hold up others upstream; "
                    "raise max_packet_size",
                    size);
    return true;
}

static void handle_closed(struct hub *hub, struct channel *channel)
{
    (void)hub;
    schedule_attempt(bridge_of(channel));
}

void connection_dialed(void *context, const weir_fault *failure)
{
    static const struct channel_owner owner = {handle_packet, handle_drained, handle_broken,
                                               handle_closed, NULL,           pass_over};
    struct bridge *bridge = context;
    struct hub *hub = bridge->hub;
    if (failure) {
        connection_drop(bridge, failure->text);
        return;
    }
    channel_open(&bridge->channel, &owner, &bridge->config->syntax,
                 (uint32_t)hub->config.max_packet_bytes);
    bridge->channel.version = bridge->version;
    bridge->stage = BRIDGE_GREETING;
    bridge->has_sent_large = false;
    loop_after(&hub->loop, &bridge->timer, bridge->config->connect_timeout_ms);
    weir_status status = link_want(&hub->loop, &bridge->channel.link, WEIR_READABLE);
    if (status == WEIR_OK)
        greeting_send(bridge);
    else
        channel_fail(hub, &bridge->channel, status);
}

void connection_init(struct bridge *bridge)
{
    bridge->timer.expire = timer_expired;
    bridge->channel.link.watcher.socket = WEIR_NO_HANDLE;
}

void connection_reset(struct bridge *bridge)
{
    bridge->url = 0;
    bridge->version = first_version(bridge);
    bridge->cleans = bridge->has_subscribed = false;
    bridge->failures = 0;
    bridge->backoff_ms = bridge->next_send_us = 0;
    if (bridge->stage < BRIDGE_GREETING || bridge->stage >= BRIDGE_CLOSING)
        return;
    connection_close(bridge);
    bridge_announce(bridge, WEIR_LOG_INFO, "its settings have changed");
}
