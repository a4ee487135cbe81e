/* A client's connection: its arrival, its packets, its keepalive and its end. */
#include "server/client.h"

#include "base/fault.h"
#include "base/utf8.h"
#include "route/inbound.h"

enum {
    LINGER_MS = 500
};

span client_reason_string(const struct client *client, const char *why, size_t packet_bytes,
                          char buffer[sizeof(weir_fault) + 3])
{
    span text = span_of(why);
    text.size = utf8_text_size((span){why, MIN(text.size, sizeof(weir_fault))});
    struct writer writer = {buffer, 0};
    /* [MQTT-3.2.2-19, MQTT-3.9.2-1, MQTT-3.14.2-3] */
    if (text.size > 0 && packet_bytes + text.size + 16 <= client->channel.max_output_bytes)
        property_write_text(&writer, PROPERTY_REASON_STRING, text);
    return (span){buffer, writer.size};
}

static void send_disconnect(struct hub *hub, struct client *client, uint8_t reason, const char *why)
{
    char buffer[sizeof(weir_fault) + 3];
    const struct ack ack = {.reason = reason,
                            .properties.bytes = client_reason_string(client, why, 0, buffer)};
    struct writer writer = {0};
    ack_write(&writer, MQTT_5, PACKET_DISCONNECT, &ack);
    writer = channel_writer(hub, &client->channel, writer.size, COMMIT_UNORDERED);
    ack_write(&writer, MQTT_5, PACKET_DISCONNECT, &ack);
}

void client_close(struct hub *hub, struct client *client, weir_log_level level, uint8_t reason,
                  const char *why)
{
    struct channel *channel = &client->channel;
    struct session *session = client->session;
    if (channel->is_closing)
        return;
    if (level <= hub->loop.log.level) {
        char peer[LINK_PEER_BYTES];
        link_peer(&hub->loop, &channel->link, peer);
        if (!session)
            log_write(&hub->loop, level, "connection from %s closed: %s", peer, why);
        else if (level == WEIR_LOG_WARNING)
            log_warning(&hub->loop, "client %.*s from %s was disconnected: %s",
                        SPAN_ARG(session->identity.client_id), peer, why);
        else
            log_write(&hub->loop, level, "client %.*s from %s left: %s",
                      SPAN_ARG(session->identity.client_id), peer, why);
    }
    /* No DISCONNECT may precede the CONNACK [MQTT-3.14.0-1]. */
    bool is_told = client->has_connack && reason && channel->version == MQTT_5 &&
                   !(channel->pauses & PAUSE_COMMIT);
    if (is_told)
        send_disconnect(hub, client, reason, why);
    channel_close(hub, channel);
    if (!session) {
        login_end(hub, client);
        return;
    }
    loop_cancel(&hub->loop, &client->timer);
    /* With these two, it is in the middle of sending. */
    if (is_told &&
        (reason == REASON_PACKET_TOO_LARGE || reason == REASON_RECEIVE_MAXIMUM_EXCEEDED)) {
        channel_linger(hub, channel);
        loop_after(&hub->loop, &client->timer, LINGER_MS);
    }
    publish_forget_aliases(hub, client);
    client->session = NULL;
    server_of(hub)->accepted_count--;
    presence_leave(hub, session);
}

static void handle_disconnect(struct hub *hub, struct client *client, const struct frame *frame,
                              const struct ack *ack)
{
    struct session *session = client->session;
    uint32_t before_s = session->is_durable ? session->flow->expiry_s : 0;
    uint32_t expiry_s = properties_number(&ack->properties, PROPERTY_SESSION_EXPIRY, before_s);
    if (before_s == 0 && expiry_s != 0) { /* section 3.14.2.2.2 */
        channel_reject(hub, &client->channel, frame,
                       &(struct packet_fault){REASON_PROTOCOL_ERROR, "session expiry",
                                              "was 0 in CONNECT, and cannot be raised", 3});
        return;
    }
    if (expiry_s != before_s) {
        session->flow->expiry_s = expiry_s;
        entry_touch(hub->store, &session->flow->entry);
    }
    if (ack->reason == REASON_SUCCESS) /* [MQTT-3.14.4-3] */
        will_discard(hub, &session->will);
    client_close(hub, client, WEIR_LOG_DEBUG, 0, "it sent DISCONNECT");
}

/* Returns false, with the fault, for a bad packet. */
static bool handle_control(struct hub *hub, struct client *client, const struct frame *frame,
                           struct packet_fault *fault)
{
    struct channel *channel = &client->channel;
    struct ack ack;
    switch (frame->type) {
    case PACKET_PUBACK:
    case PACKET_PUBREC:
    case PACKET_PUBREL:
    case PACKET_PUBCOMP:
        if (!ack_parse(frame, channel->version, &ack, fault))
            return false;
        inbound_ack(router_of(hub), client->session, frame, &ack);
        return true;
    case PACKET_SUBSCRIBE:
    case PACKET_UNSUBSCRIBE:
        subscribe_handle(hub, client, frame);
        return true;
    case PACKET_PINGREQ:
        if (!ping_parse(frame, fault))
            return false;
        channel_send_ping(hub, channel, PACKET_PINGRESP);
        return true;
    case PACKET_DISCONNECT:
        if (!ack_parse(frame, channel->version, &ack, fault))
            return false;
        handle_disconnect(hub, client, frame, &ack);
        return true;
    default: /* a second CONNECT among them [MQTT-3.1.0-2] */
        *fault = (struct packet_fault){frame->type ? REASON_PROTOCOL_ERROR : REASON_MALFORMED,
                                       "packet type", "is not one that a client may send now", 0};
        return false;
    }
}

static void handle_packet(struct hub *hub, struct channel *channel, const struct frame *frame)
{
    struct client *client = client_of(channel);
    struct packet_fault fault;
    if (!client->session)
        connect_handle(hub, client, frame);
    else if (frame->type == PACKET_PUBLISH)
        publish_handle(hub, client, frame);
    else if (!handle_control(hub, client, frame, &fault))
        channel_reject(hub, channel, frame, &fault);
}

static void handle_drained(struct hub *hub, struct channel *channel)
{
    if (client_of(channel)->session)
        delivery_wake(hub, client_of(channel)->session);
}

static void handle_broken(struct hub *hub, struct channel *channel, uint8_t reason, const char *why)
{
    struct client *client = client_of(channel);
    bool is_plain_loss = channel->failure == WEIR_CLOSED || channel->failure == WEIR_RESET;
    if (!client->session && reason)
        connect_refuse(hub, client, reason, why);
    else if (is_plain_loss) /* before CONNECT, that is how health checks end */
        client_close(hub, client, client->session ? WEIR_LOG_INFO : WEIR_LOG_DEBUG, 0, why);
    else
        client_close(hub, client, WEIR_LOG_WARNING, reason, why);
}

static void handle_closed(struct hub *hub, struct channel *channel)
{
    loop_cancel(&hub->loop, &client_of(channel)->timer);
    server_of(hub)->client_count--;
    heap_free(hub->loop.heap, client_of(channel));
}

/* Input only notes the time; the timer is moved when it expires, which is far less often. */
static void check_silence(struct loop *loop, struct timer *timer)
{
    struct hub *hub = hub_of(loop);
    struct client *client = OWNER_OF(timer, struct client, timer);
    uint32_t allowed_ms = client->keepalive_s * 1500U; /* [MQTT-3.1.2-22] */
    uint32_t silence_ms = channel_silence_ms(hub, &client->channel);
    if (client->channel.is_closing)
        channel_close(hub, &client->channel);
    else if (!client->session)
        client_close(hub, client, WEIR_LOG_WARNING, 0, "it did not log in within connect_timeout");
    else if (silence_ms >= allowed_ms)
        client_close(hub, client, WEIR_LOG_WARNING, REASON_KEEPALIVE_TIMEOUT,
                     "it was silent for one and a half times its keepalive");
    else
        loop_after(loop, timer, allowed_ms - silence_ms);
}

struct link *client_admit(void *context, const struct config_listener *listener)
{
    static const struct channel_owner owner = {handle_packet, handle_drained, handle_broken,
                                               handle_closed, login_weigh,    NULL};
    struct server *server = context;
    struct hub *hub = &server->router.hub;
    struct heap *heap = hub->loop.heap;
    struct client *client = heap_alloc_zeroed(heap, HEAP_CONNECTION, sizeof *client);
    if (!client || !login_begin(server, client)) {
        heap_free(heap, client);
        login_make_way(server);
        log_warning(&hub->loop, "a connection to %s is turned away: memory is full",
                    listener->url.text);
        return NULL;
    }
    client->timer.expire = check_silence;
    client->listener = (uint32_t)(listener - hub->config.listeners.items);
    client->channel.link.watcher.socket = WEIR_NO_HANDLE;
    channel_open(&client->channel, &owner, &listener->syntax,
                 (uint32_t)hub->config.max_packet_bytes);
    client->channel.is_stranger = true;
    loop_after(&hub->loop, &client->timer, hub->config.connect_timeout_ms);
    server->client_count++;
    return &client->channel.link;
}
