/* Bridges' identities, their records and their announced state. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/utf8.h"
#include "bridge/private.h"

enum {
    STATE_TOPIC_BYTES = 384
};

static void save(const struct entry *entry, struct writer *writer)
{
    const struct bridge *bridge = OWNER_OF(entry, const struct bridge, entry);
    write_varint(writer, bridge->id);
    write_u64(writer, bridge->upstream);
    write_u8(writer, bridge->upstreams_differ);
    write_u8(writer, bridge->config->client_id != NULL);
    write_bytes(writer, bridge->session->identity.client_id);
}

const struct entry_kind bridge_kind = {RECORD_BRIDGE, save, NULL};

static void announce(struct bridge *bridge, const char *leaf, const char *payload)
{
    char topic[STATE_TOPIC_BYTES];
    snprintf(topic, sizeof topic, "$SYS/broker/connection/%s/%s", bridge->config->name, leaf);
    router_announce(router_of(bridge->hub), span_of(topic), span_of(payload));
}

void bridge_announce(struct bridge *bridge, weir_log_level level, const char *format, ...)
{
    weir_fault reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    reason.text[utf8_text_size(span_of(reason.text))] = '\0';

    bool is_up = bridge_is_connected(bridge);
    bool has_changed = is_up != bridge->was_up || !bridge->reason.text[0];
    if (!has_changed && strcmp(reason.text, bridge->reason.text) == 0)
        return;
    bridge->reason = reason;
    bridge->was_up = is_up;
    log_write(&bridge->hub->loop, level, is_up ? "bridge %s is up: %s" : "bridge %s is down: %s",
              bridge->config->name, reason.text);
    announce(bridge, "reason", reason.text);
    if (has_changed && is_up)
        announce(bridge, "guarantee", bridge->guarantee);
    if (has_changed)
        announce(bridge, "state", is_up ? "1" : "0");
}

static bool name_session(struct bridge *bridge, span client_id)
{
    struct session *session = session_recall(bridge->hub, bridge->id);
    return session &&
           session_name(bridge->hub, session, &(struct identity){.client_id = client_id}, false);
}

weir_status bridges_replay(struct bridges *bridges, const struct record *record)
{
    struct reader reader = reader_of(record->body);
    uint64_t id = read_varint(&reader);
    struct bridge *bridge = bridges_find(bridges, id);
    if (!bridge)
        return WEIR_OK;
    bridge->upstream = read_u64(&reader);
    bridge->upstreams_differ = read_u8(&reader);
    bool was_configured = read_u8(&reader);
    span client_id = read_rest(&reader);
    entry_place(bridge->hub->store, &bridge->entry, record);
    /* Under another identifier it has another session upstream. */
    const char *configured = bridge->config->client_id;
    bridge->has_stored_id = configured ? span_is(client_id, configured) : !was_configured;
    return name_session(bridge, client_id) ? WEIR_OK : WEIR_NO_MEMORY;
}

weir_status bridge_restore(struct bridge *bridge)
{
    struct hub *hub = bridge->hub;
    const struct config_bridge *config = bridge->config;
    if (!bridge->has_stored_id) {
        char random_id[sizeof "weir0123456789ab"]; /* every server takes this form [MQTT-3.1.3-5] */
        snprintf(random_id, sizeof random_id, "weir%012" PRIx64, loop_random(&hub->loop) >> 16);
        if (!name_session(bridge, span_of(config->client_id ? config->client_id : random_id)))
            return WEIR_NO_MEMORY;
        bridge->upstream = 0;
        bridge->has_stored_id = true;
        entry_touch(hub->store, &bridge->entry);
    }
    bridge->session = session_recall(hub, bridge->id);
    if (!bridge->session)
        return WEIR_NO_MEMORY;
    bridge->session->flow->carrier = &bridge->carrier;
    if (config->queue == SIZE_MAX)
        return WEIR_OK;

    struct group *set = &hub->queues[config->queue].sets[config->application_set];
    bridge->carrier.set = set;
    const struct request request = {.text = set->name,
                                    .syntax = &config->syntax,
                                    .options = config->qos,
                                    .is_stored = true,
                                    .set = set};
    return subscription_add(hub, bridge->session, &request, &(struct subscription *){0}, &(bool){0},
                            &(weir_fault){0}) == REASON_SUCCESS
               ? WEIR_OK
               : WEIR_NO_MEMORY;
}
