/* CONNECT: who the client is, which session it gets, and the CONNACK. */
#include <inttypes.h>
#include <stdio.h>

#include "base/fault.h"
#include "route/inbound.h"
#include "server/client.h"

enum {
    TLS_HANDSHAKE_RECORD = 22, /* as a first byte, a CONNECT with the wrong flags */
    WINDOW_MAX = 8192,
    SMALL_CONNECT_BYTES = 1024,
    ASSIGNED_ID_BYTES = sizeof "weir0123456789abcdef",
};

/* One CONNECT that has passed authentication. */
struct arrival {
    struct client *client;
    const struct connect *connect;
    struct identity identity;
    uint32_t expiry_s;
    bool is_claimed; /* its user name is taken on trust */
    bool has_assigned_id;
    bool has_session;
    bool needs_commit; /* a restart must not bring back the session that it replaced */
};

static const struct config_listener *listener_of(const struct hub *hub, const struct client *client)
{
    return &hub->config.listeners.items[client->listener];
}

static void send_connack(struct hub *hub, struct client *client, const struct connack *connack,
                         uint64_t commit)
{
    struct writer writer = {0};
    connack_write(&writer, client->channel.version, connack);
    writer = channel_writer(hub, &client->channel, writer.size, commit);
    connack_write(&writer, client->channel.version, connack);
}

void connect_refuse(struct hub *hub, struct client *client, uint8_t reason, const char *why)
{
    /* Before MQTT 5, a malformed CONNECT has no return code [MQTT-3.1.4-1]. */
    uint8_t version = client->channel.version;
    bool is_malformed =
        reason == REASON_MALFORMED || reason == REASON_PROTOCOL_ERROR || reason == REASON_BAD_TOPIC;
    if (version == MQTT_5 || (version ? !is_malformed : reason == REASON_UNSUPPORTED_VERSION)) {
        char buffer[sizeof(weir_fault) + 3];
        /* Why a login failed is for the log alone. */
        bool is_secret = reason == REASON_BAD_CREDENTIALS || reason == REASON_NOT_AUTHORIZED;
        span text = client_reason_string(client, is_secret ? "" : why, 0, buffer);
        send_connack(hub, client, &(struct connack){.reason = reason, .properties.bytes = text}, 0);
    }
    client_close(hub, client, WEIR_LOG_WARNING, 0, why);
}

static void refuse(struct hub *hub, struct client *client, const struct connect *connect,
                   uint8_t reason, const char *why)
{
    weir_fault fault;
    fault_set(&fault, WEIR_DENIED, "client %.*s%s%.*s is refused: %s", SPAN_ARG(connect->client_id),
              connect->username.size ? ", user " : "", SPAN_ARG(connect->username), why);
    connect_refuse(hub, client, reason, fault.text);
}

/* The session --------------------------------------------------------------------------------- */

/* Gives the session to go on with, or NULL for a new one [MQTT-3.1.4-3, MQTT-3.1.2-4]. */
static struct session *take_over(struct hub *hub, struct arrival *arrival)
{
    struct session *old = session_find(hub, arrival->identity.client_id);
    arrival->needs_commit = old && old->is_durable;
    if (old && old->channel) {
        client_close(hub, client_of(old->channel), WEIR_LOG_WARNING, REASON_TAKEN_OVER,
                     "another connection has the same client identifier");
        old = session_find(hub, arrival->identity.client_id);
    }
    if (old && arrival->connect->is_clean) {
        presence_end(hub, old);
        old = NULL;
    }
    arrival->has_session = old != NULL;
    arrival->needs_commit = !old && (arrival->needs_commit || arrival->expiry_s > 0);
    return old;
}

static struct session *open_session(struct hub *hub, struct arrival *arrival)
{
    struct session *session = take_over(hub, arrival);
    if (session) {
        if (!span_equal(session->identity.username, arrival->identity.username) ||
            session->is_claimed != arrival->is_claimed) {
            if (!session_name(hub, session, &arrival->identity, true))
                return NULL;
            session->flow->has_missed = true; /* other rules may apply to it now */
            entry_touch(hub->store, &session->flow->entry);
        }
        presence_return(hub, session);
    } else {
        session = session_create(hub);
        if (!session)
            return NULL;
        session->is_durable = arrival->expiry_s > 0;
        if (!session_name(hub, session, &arrival->identity, true) ||
            (session->is_durable && !session_keep(hub, session, 0))) {
            session_free(hub, session);
            return NULL;
        }
    }
    session->is_claimed = arrival->is_claimed;
    if (session->is_durable && session->flow->expiry_s != arrival->expiry_s) {
        session->flow->expiry_s = arrival->expiry_s;
        entry_touch(hub->store, &session->flow->entry);
    }
    return session;
}

/* NULL, or why this client cannot have a session. */
static const char *check_session(struct hub *hub, const struct arrival *arrival, uint8_t *reason)
{
    const struct session *old = session_find(hub, arrival->identity.client_id);
    /* A user may take up an idle session from before there were passwords. */
    *reason = REASON_NOT_AUTHORIZED;
    if (old && !server_of(hub)->doors.believes_names &&
        !span_equal(old->identity.username, arrival->identity.username) &&
        (old->identity.username.size > 0 || old->channel))
        return "its client identifier belongs to another user's session";
    bool is_new = arrival->expiry_s > 0 && (!old || !old->is_durable || arrival->connect->is_clean);
    *reason = REASON_QUOTA_EXCEEDED;
    if (hub->config.max_connections && !(old && old->channel) &&
        server_of(hub)->accepted_count >= hub->config.max_connections)
        return "max_connections is reached";
    if (is_new && (store_failures(hub->store) > 0 || (!old && !entry_has_room(hub->store, 0))))
        return "the store cannot keep another session";
    if (is_new && !(old && old->is_durable) && !hub_can_keep_more(hub))
        return "memory is too full for another lasting session";
    return NULL;
}

/* Acceptance ---------------------------------------------------------------------------------- */

static void apply_user_limits(const struct hub *hub, struct channel *channel, span username)
{
    for (size_t i = 0; i < hub->config.users.count; i++) {
        const struct config_user *user = &hub->config.users.items[i];
        if (user->max_outbound_bytes && span_is(username, user->name))
            channel->max_output_bytes =
                (uint32_t)MIN(channel->max_output_bytes, user->max_outbound_bytes);
    }
}

static void welcome(struct hub *hub, const struct arrival *arrival, struct session *session)
{
    struct client *client = arrival->client;
    struct channel *channel = &client->channel;
    char buffer[32 + ASSIGNED_ID_BYTES];
    struct writer properties = {buffer, 0};
    property_write_number(&properties, PROPERTY_RECEIVE_MAXIMUM, RECEIVE_MAXIMUM);
    property_write_number(&properties, PROPERTY_TOPIC_ALIAS_MAXIMUM, TOPIC_ALIAS_MAXIMUM);
    property_write_number(&properties, PROPERTY_MAXIMUM_PACKET_SIZE, channel->max_input_bytes);
    if (arrival->has_assigned_id) /* [MQTT-3.2.2-16] */
        property_write_text(&properties, PROPERTY_ASSIGNED_CLIENT_ID, session->identity.client_id);

    /* A new session has nothing to be sent; so if it is not read from, nothing can overtake. */
    bool waits = arrival->needs_commit && store_failures(hub->store) == 0;
    send_connack(hub, client,
                 &(struct connack){.has_session = arrival->has_session,
                                   .properties.bytes = {buffer, properties.size}},
                 waits ? store_commit(hub->store) : 0);
    client->has_connack = !channel->failure;
    channel->holds_promise = channel->held.last != NULL;
    if (channel->held.last)
        channel_pause(hub, channel, PAUSE_COMMIT);

    size_t window_max = MIN(hub_window_max(hub), WINDOW_MAX);
    uint32_t window =
        properties_number(&arrival->connect->properties, PROPERTY_RECEIVE_MAXIMUM, UINT16_MAX);
    channel->window = (uint16_t)MIN(window, window_max);
    apply_user_limits(hub, channel,
                      arrival->connect->username.size && !session->identity.username.size
                          ? arrival->connect->username
                          : session->identity.username);
    session->is_bridged = arrival->connect->is_bridge;
    client->keepalive_s = arrival->connect->keepalive_s;
    if (hub->loop.log.level >= WEIR_LOG_DEBUG) {
        char peer[LINK_PEER_BYTES];
        link_peer(&hub->loop, &channel->link, peer);
        log_debug(&hub->loop, "client %.*s connected from %s to %s",
                  SPAN_ARG(session->identity.client_id), peer, listener_of(hub, client)->url.text);
    }
    login_end(hub, client); /* which may free the CONNECT */
    if (client->keepalive_s > 0)
        loop_after(&hub->loop, &client->timer, client->keepalive_s * UINT64_C(1500));
    client->session = session;
    server_of(hub)->accepted_count++;
    delivery_attach(hub, session, channel);
}

/* Gives a reason code, with the cause. */
static uint8_t make_will(struct hub *hub, const struct arrival *arrival, struct will **will,
                         weir_fault *why)
{
    const struct publish *publish = &arrival->connect->will;
    const struct syntax *syntax = &arrival->client->channel.syntax;
    struct packet_fault fault = {REASON_BAD_TOPIC, "the topic",
                                 syntax_check_name(syntax, publish->topic), 0};
    struct message message;
    uint8_t reason = fault.cause ? fault.reason
                                 : inbound_read(router_of(hub), &arrival->identity, syntax, publish,
                                                &message, &fault);
    if (reason == REASON_SUCCESS)
        *will = will_create(hub, &message,
                            properties_number(&publish->properties, PROPERTY_WILL_DELAY, 0),
                            arrival->is_claimed);
    if (*will)
        return REASON_SUCCESS;
    if (!fault.cause) {
        fault_set(why, WEIR_NO_MEMORY, "there is no room for its will");
        return REASON_QUOTA_EXCEEDED;
    }
    fault_set(why, WEIR_INVALID, "in its will, %s %s", fault.field, fault.cause);
    return reason;
}

static void admit(struct hub *hub, struct client *client, const struct connect *connect,
                  span username)
{
    struct arrival arrival = {client, connect, .identity = {username, connect->client_id}};
    uint32_t old_expiry_s = connect->is_clean ? 0 : MQTT_NEVER_EXPIRES;
    arrival.expiry_s = connect->version < MQTT_5
                           ? old_expiry_s
                           : properties_number(&connect->properties, PROPERTY_SESSION_EXPIRY, 0);
    arrival.is_claimed = client->proof == PROOF_NONE && username.size > 0;
    char assigned_id[ASSIGNED_ID_BYTES];
    arrival.has_assigned_id = connect->client_id.size == 0;
    if (arrival.has_assigned_id) { /* [MQTT-3.1.3-6] */
        snprintf(assigned_id, sizeof assigned_id, "weir%016" PRIx64, loop_random(&hub->loop));
        arrival.identity.client_id = span_of(assigned_id);
    }
    weir_fault fault;
    uint8_t reason = REASON_SUCCESS;
    struct will *will = NULL;
    const char *why = check_session(hub, &arrival, &reason);
    if (!why && connect->has_will && (reason = make_will(hub, &arrival, &will, &fault)))
        why = fault.text;
    struct session *session = why ? NULL : open_session(hub, &arrival);
    if (!session) {
        will_discard(hub, &will);
        refuse(hub, client, connect, why ? reason : REASON_QUOTA_EXCEEDED,
               why ? why : "memory is full");
        return;
    }
    session->will = will;
    welcome(hub, &arrival, session);
}

/* Authentication ------------------------------------------------------------------------------ */

static void take_verdict(void *context, bool is_right)
{
    struct login *login = context;
    struct client *client = login->client;
    struct hub *hub = login->hub;
    struct connect connect;
    login->check = NULL;
    connect_parse(&login->frame, &connect, &(struct packet_fault){0});
    /* The file may have been reloaded meanwhile. */
    const struct passwords *passwords = server_of(hub)->doors.passwords;
    client->proof = PROOF_PASSWORD;
    if (is_right && passwords && passwords_have(passwords, connect.username))
        admit(hub, client, &connect, connect.username);
    else
        refuse(hub, client, &connect, REASON_BAD_CREDENTIALS, "wrong user name or password");
    if (client->session)
        channel_resume(hub, &client->channel, PAUSE_OWNER);
}

static void check_password(struct hub *hub, struct client *client, const struct frame *frame,
                           const struct connect *connect)
{
    struct login *login = client->login;
    bool has_room = frame->body.size < SMALL_CONNECT_BYTES || !hub_is_tight(hub);
    char *copy = has_room ? heap_alloc(hub->loop.heap, HEAP_CONNECTION, frame->body.size) : NULL;
    if (copy) {
        span_copy(copy, frame->body);
        login->hub = hub;
        login->frame = *frame;
        login->frame.body.data = copy;
        login->check = passwords_check(server_of(hub)->doors.passwords, connect->username,
                                       connect->password, take_verdict, login);
    }
    if (login->check)
        channel_pause(hub, &client->channel, PAUSE_OWNER);
    else
        refuse(hub, client, connect, REASON_SERVER_BUSY, "memory is full");
}

static void authenticate(struct hub *hub, struct client *client, const struct frame *frame,
                         const struct connect *connect)
{
    const struct server *server = server_of(hub);
    span proven = link_identity(&client->channel.link);
    client->proof = proven.size > 0 ? PROOF_LINK : PROOF_NONE;
    if (proven.size > 0)
        admit(hub, client, connect, proven);
    else if (connect->username.size > 0 && server->doors.passwords)
        check_password(hub, client, frame, connect);
    else if (listener_of(hub, client)->allows_anonymous)
        admit(hub, client, connect, server->doors.believes_names ? connect->username : SPAN(""));
    else
        refuse(hub, client, connect, REASON_NOT_AUTHORIZED, "this listener needs a login");
}

void connect_handle(struct hub *hub, struct client *client, const struct frame *frame)
{
    struct channel *channel = &client->channel;
    struct connect connect = {0};
    struct packet_fault fault = {REASON_PROTOCOL_ERROR, "packet type", "must be CONNECT first", 0};
    bool is_valid = frame->type == PACKET_CONNECT && connect_parse(frame, &connect, &fault);
    channel->version = connect.version;
    if (!is_valid && (frame->type << 4 | frame->flags) == TLS_HANDSHAKE_RECORD) {
        connect_refuse(hub, client, REASON_MALFORMED, "it speaks TLS, and this listener does not");
        return;
    }
    if (!is_valid) { /* [MQTT-3.1.0-1] */
        channel_reject(hub, channel, frame, &fault);
        return;
    }
    const struct properties *properties = &connect.properties;
    channel->max_output_bytes =
        properties_number(properties, PROPERTY_MAXIMUM_PACKET_SIZE, UINT32_MAX);
    client->wants_reason_strings =
        properties_number(properties, PROPERTY_REQUEST_PROBLEM_INFORMATION, 1);
    if (properties->present & PROPERTY_BIT(PROPERTY_AUTHENTICATION_METHOD)) /* [MQTT-4.12.0-1] */
        refuse(hub, client, &connect, REASON_BAD_AUTHENTICATION_METHOD,
               "Weir has no extended authentication methods");
    else if (properties->present & PROPERTY_BIT(PROPERTY_AUTHENTICATION_DATA))
        refuse(hub, client, &connect, REASON_PROTOCOL_ERROR, "authentication data has no method");
    else if (connect.client_id.size == 0 && connect.version < MQTT_5 && !connect.is_clean)
        refuse(hub, client, &connect, REASON_BAD_CLIENT_ID, /* 3.1.1 [MQTT-3.1.3-8] */
               "a lasting session needs a client identifier");
    else
        authenticate(hub, client, frame, &connect);
}
