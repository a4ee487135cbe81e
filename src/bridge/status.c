/* What an operator is told of a bridge. */
#include "bridge/private.h"

void bridge_count_repeats(struct bridge *bridge, uint64_t count)
{
    bridge->counts.possible_repeats += count;
    hub_drop(bridge->hub, COUNTER_POSSIBLE_REPEATS, count, "bridge", span_of(bridge->config->name));
}

struct bridge_status bridges_status(const struct bridges *bridges, size_t index)
{
    const struct bridge *bridge = bridges->places[index].bridge;
    const struct config_bridge *config = bridges->places[index].config;
    bool is_up = bridge_is_connected(bridge);
    bool is_connecting = bridge->stage == BRIDGE_DIALING || bridge->stage == BRIDGE_GREETING;
    return (struct bridge_status){.config = config,
                                  .url = config->urls.items[bridge->url % config->urls.count].text,
                                  .is_up = is_up,
                                  .state = is_up                             ? "up"
                                           : is_connecting                   ? "connecting"
                                           : bridge->stage == BRIDGE_STOPPED ? "stopped"
                                                                             : "down",
                                  .reason = bridge->reason.text,
                                  .guarantee = bridge->guarantee,
                                  .in_flight = bridge->session ? bridge_outbox(bridge)->count : 0,
                                  .counts = bridge->counts};
}
