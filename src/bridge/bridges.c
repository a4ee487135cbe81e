/* Making a configuration's bridges, and putting them in the place of the last one's. */
#include "bridge/private.h"

struct bridge *bridges_find(const struct bridges *bridges, uint64_t id)
{
    for (size_t i = 0; bridges && i < bridges->count; i++) {
        if (bridges->places[i].bridge->id == id)
            return bridges->places[i].bridge;
    }
    return NULL;
}

static struct bridge *create(struct hub *hub, uint64_t id)
{
    struct bridge *bridge = heap_alloc(hub->loop.heap, HEAP_CONFIG, sizeof *bridge);
    if (!bridge)
        return NULL;
    *bridge =
        (struct bridge){.hub = hub, .entry.kind = &bridge_kind, .id = id, .stage = BRIDGE_STOPPED};
    uplink_init(bridge);
    downlink_init(bridge);
    trial_init(bridge);
    connection_init(bridge);
    return bridge;
}

weir_status bridges_create(struct bridges *bridges, struct hub *hub, struct config *config,
                           const struct bridges *old, weir_fault *fault)
{
    bridges->places =
        arena_alloc(&config->arena, config->bridges.count * sizeof(struct bridge_place));
    weir_status status = bridges->places ? WEIR_OK : WEIR_NO_MEMORY;
    while (status == WEIR_OK && bridges->count < config->bridges.count) {
        const struct config_bridge *own = &config->bridges.items[bridges->count];
        uint64_t id = backlog_id_of_name(span_of(own->name));
        struct bridge *kept = bridges_find(old, id);
        struct bridge *bridge = kept ? kept : create(hub, id);
        if (!bridge)
            return WEIR_NO_MEMORY;
        struct bridge_place *place = &bridges->places[bridges->count++];
        *place = (struct bridge_place){bridge, own, .owns_bridge = !kept};
        status = dialer_create(&hub->loop, own, connection_dialed, bridge, &place->dialer, fault);
    }
    return status;
}

void bridges_part(struct bridges *bridges)
{
    for (size_t i = 0; i < bridges->count; i++) {
        struct bridge *bridge = bridges->places[i].bridge;
        if (bridge->session)
            subscriptions_free(bridge->hub, bridge->session);
        bridge->carrier.set = NULL;
        if (bridge->stage == BRIDGE_DIALING)
            connection_close(bridge);
    }
}

static void stop(struct bridge *bridge)
{
    bridge->is_stopping = true;
    connection_close(bridge);
}

/* What it had in flight goes back to its queue. */
static void retire(struct bridge *bridge)
{
    stop(bridge);
    bridge_announce(bridge, WEIR_LOG_INFO, "it is no longer in the configuration");
    entry_forget(bridge->hub->store, &bridge->entry);
    if (bridge->session)
        session_end(bridge->hub, bridge->session);
    bridge->session = NULL;
}

void bridges_adopt(struct bridges *bridges, struct bridges *old)
{
    for (size_t i = 0; old && i < old->count; i++) {
        old->places[i].owns_bridge = !bridges_find(bridges, old->places[i].bridge->id);
        if (old->places[i].owns_bridge)
            retire(old->places[i].bridge);
    }
    for (size_t i = 0; i < bridges->count; i++) {
        struct bridge_place *place = &bridges->places[i];
        struct bridge *bridge = place->bridge;
        const struct config_bridge *before = bridge->config;
        place->owns_bridge = true;
        bridge->config = place->config;
        bridge->dialer = place->dialer;
        bridge->carrier.name = place->config->name;
        if (before && !span_is(span_of(before->client_id), place->config->client_id))
            bridge->has_stored_id = false;
        if (!before || before->fingerprint != place->config->fingerprint)
            connection_reset(bridge);
    }
}

weir_status bridges_restore(struct bridges *bridges)
{
    weir_status outcome = WEIR_OK;
    for (size_t i = 0; i < bridges->count; i++) {
        weir_status status = bridge_restore(bridges->places[i].bridge);
        outcome = status != WEIR_OK ? status : outcome;
    }
    return outcome;
}

void bridges_start(struct bridges *bridges)
{
    for (size_t i = 0; i < bridges->count; i++) {
        struct bridge *bridge = bridges->places[i].bridge;
        if (!bridge->session ||
            (bridge->stage != BRIDGE_WAITING && bridge->stage != BRIDGE_STOPPED))
            continue;
        if (!bridge->reason.text[0])
            bridge_announce(bridge, WEIR_LOG_INFO, "it has not connected yet");
        bridge->stage = BRIDGE_WAITING;
        bridge->failures = 0;
        loop_after(&bridge->hub->loop, &bridge->timer, 0);
    }
}

void bridges_stop(struct bridges *bridges)
{
    for (size_t i = 0; i < bridges->count; i++)
        stop(bridges->places[i].bridge);
}

bool bridges_have_stopped(const struct bridges *bridges)
{
    for (size_t i = 0; i < bridges->count; i++) {
        if (bridges->places[i].owns_bridge && bridges->places[i].bridge->stage != BRIDGE_STOPPED)
            return false;
    }
    return true;
}

void bridges_release(struct bridges *bridges)
{
    for (size_t i = 0; i < bridges->count; i++) {
        const struct bridge_place *place = &bridges->places[i];
        if (place->dialer)
            dialer_destroy(place->dialer);
        if (!place->owns_bridge)
            continue;
        struct hub *hub = place->bridge->hub;
        loop_cancel(&hub->loop, &place->bridge->timer);
        if (hub->store)
            entry_forget(hub->store, &place->bridge->entry);
        heap_free(hub->loop.heap, place->bridge->echoes);
        heap_free(hub->loop.heap, place->bridge);
    }
}
