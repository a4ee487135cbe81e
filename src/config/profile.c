#include "config/profile.h"

enum {
    NONE,
    AWS_IOT,
    AZURE_IOT_HUB,
    AZURE_EVENT_GRID,
    HIVEMQ,
    EMQX,
    THINGSBOARD,
    MOSQUITTO,
    ARTEMIS,
    PROFILE_COUNT
};

static const char *const names[PROFILE_COUNT + 1] = {
    [AWS_IOT] = "aws-iot",
    [AZURE_IOT_HUB] = "azure-iot-hub",
    [AZURE_EVENT_GRID] = "azure-event-grid",
    [HIVEMQ] = "hivemq",
    [EMQX] = "emqx",
    [THINGSBOARD] = "thingsboard",
    [MOSQUITTO] = "mosquitto",
    [ARTEMIS] = "artemis",
};

#define JSON(...) #__VA_ARGS__

// clang-format off
static const char *const presets[PROFILE_COUNT] = {
    [NONE] = JSON({}),
    [AWS_IOT] = JSON({"qos": 1, "retain": false, "max_packet_size": "128KB", "max_in_flight": 100,
                      "max_rate": 100, "max_byte_rate": "512KB", "max_topic_length": 256,
                      "max_topic_levels": 8, "reconnect_min": "1s"}),
    [AZURE_IOT_HUB] = JSON({"protocol": "3.1.1", "qos": 1, "retain": false, "encode_topic": true,
                            "max_packet_size": "256KB", "max_rate": 100}),
    [AZURE_EVENT_GRID] = JSON({"qos": 1, "retain": false, "max_packet_size": "512KB",
                               "max_in_flight": 1000, "max_rate": 1000, "max_byte_rate": 1000000,
                               "max_topic_length": 256, "max_topic_levels": 15}),
    [HIVEMQ] = JSON({"max_in_flight": 10}),
    [EMQX] = JSON({"max_packet_size": "1MB", "max_in_flight": 100}),
    [THINGSBOARD] = JSON({"qos": 1, "max_packet_size": "64KB"}),
    [MOSQUITTO] = JSON({"max_packet_size": 2000000, "max_in_flight": 20}),
    [ARTEMIS] = JSON({"max_packet_size": "256MB"}),
};
// clang-format on

const struct config_type config_profile_type = {config_read_choice, cJSON_String, sizeof(uint8_t),
                                                .choices = names + 1};

const char *config_profile_presets(uint8_t profile)
{
    return presets[profile];
}

/* On the port that it shares with HTTPS, AWS tells MQTT apart by ALPN. */
static bool finish_aws(struct loader *loader, struct config_bridge *bridge)
{
    struct config_names *alpn = &bridge->tls.alpn;
    for (size_t i = 0; i < bridge->urls.count && !alpn->items; i++) {
        if (bridge->urls.items[i].port != 443 || bridge->urls.items[i].is_websocket)
            continue;
        alpn->items = loader_alloc(loader, 1, sizeof *alpn->items);
        if (!alpn->items)
            return false;
        alpn->items[alpn->count++] = "x-amzn-mqtt-ca";
    }
    return true;
}

/* A device may publish to one topic only, so the sensor's topic travels as a property of it. */
static bool finish_iot_hub(struct loader *loader, struct config_bridge *bridge)
{
    if (!bridge->client_id || strpbrk(bridge->client_id, "/+#{}"))
        return loader_fail_key(loader, "client_id", "azure-iot-hub needs the device's identifier");
    if (bridge->to)
        return true;
    const char *to =
        loader_format(loader, "devices/%s/messages/events/topic={topic}", bridge->client_id);
    struct syntax mqtt = syntax_of(SYNTAX_MQTT);
    return to && loader_check(loader, template_compile_topic(&loader->config->arena, span_of(to),
                                                             &mqtt, 0, &bridge->to, loader->fault));
}

bool config_profile_finish(struct loader *loader, uint8_t profile, struct config_bridge *bridge)
{
    if (profile == AWS_IOT)
        return finish_aws(loader, bridge);
    return profile != AZURE_IOT_HUB || finish_iot_hub(loader, bridge);
}
