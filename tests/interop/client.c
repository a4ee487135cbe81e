#include "interop/client.h"

#include <signal.h>
#include <stdlib.h>

struct client *client_open(const struct login *login)
{
    signal(SIGPIPE, SIG_IGN);
    struct client *client = calloc(1, sizeof *client);
    REQUIRE(client);
    client->version = login->version;
    paho_connect(client, login);
    return client;
}

void client_close(struct client *client)
{
    CHECK_NUMBER(client->delivered_count, client->read_count);
    for (size_t i = 0; i < client->delivered_count; i++) {
        free(client->inbox[i].topic);
        free(client->inbox[i].payload);
        MQTTProperties_free(&client->inbox[i].properties);
    }
    paho_disconnect(client);
    free(client);
}

MQTTProperties client_connect_properties(const struct login *login)
{
    MQTTProperties properties = MQTTProperties_initializer;
    MQTTProperty expiry = {MQTTPROPERTY_CODE_SESSION_EXPIRY_INTERVAL, {.integer4 = 3600}};
    if (login->durable_id)
        MQTTProperties_add(&properties, &expiry);
    return properties;
}

/* A list of one, or of none if there is no value. */
static MQTTProperties user_property(const char *name, const char *value)
{
    MQTTProperties properties = MQTTProperties_initializer;
    if (value) {
        MQTTProperty property = {.identifier = MQTTPROPERTY_CODE_USER_PROPERTY};
        property.value.data = (MQTTLenString){(int)strlen(name), (char *)name};
        property.value.value = (MQTTLenString){(int)strlen(value), (char *)value};
        MQTTProperties_add(&properties, &property);
    }
    return properties;
}

int client_subscribe(struct client *client, const char *filter, int qos, const char *selector)
{
    MQTTProperties properties = user_property("selector", selector);
    int reason = paho_subscribe(client, filter, qos, &properties);
    MQTTProperties_free(&properties);
    return reason;
}

void client_publish(struct client *client, const struct letter *letter)
{
    MQTTProperties properties = user_property(letter->name, letter->value);
    paho_publish(client, letter, &properties);
    MQTTProperties_free(&properties);
}

void client_deliver(struct client *client, const char *topic, span payload, int qos,
                    bool is_retained, const MQTTProperties *properties)
{
    if (client->delivered_count == INBOX_MAX)
        abort(); /* perhaps on Paho's thread, which cannot end a test */
    client->inbox[client->delivered_count] =
        (struct delivery){strdup(topic), strndup(payload.data, payload.size), qos, is_retained,
                          MQTTProperties_copy(properties)};
    client->delivered_count++;
}

const struct delivery *client_expect(struct client *client, const char *topic, const char *payload)
{
    AWAIT(client->read_count < client->delivered_count || (paho_poll(client), false));
    const struct delivery *delivery = &client->inbox[client->read_count++];
    CHECK_TEXT(span_of(delivery->topic), topic);
    CHECK_TEXT(span_of(delivery->payload), payload);
    return delivery;
}

static span span_of_string(MQTTLenString string)
{
    return (span){string.data, (size_t)string.len};
}

span client_property(const struct delivery *delivery, const char *name)
{
    for (int i = 0; i < delivery->properties.count; i++) {
        const MQTTProperty *property = &delivery->properties.array[i];
        if (property->identifier == MQTTPROPERTY_CODE_USER_PROPERTY &&
            span_equal(span_of_string(property->value.data), span_of(name)))
            return span_of_string(property->value.value);
    }
    return (span){0};
}
