/* Paho's synchronous interface, MQTTClient, with no callbacks and so no thread. */
#include <MQTTClient.h>

#include "interop/client.h"

void paho_connect(struct client *client, const struct login *login)
{
    MQTTClient_createOptions creation = MQTTClient_createOptions_initializer;
    creation.MQTTVersion = login->version;
    const char *id = login->durable_id ? login->durable_id : "";
    REQUIRE(MQTTClient_createWithOptions(&client->handle, login->url, id,
                                         MQTTCLIENT_PERSISTENCE_NONE, NULL, &creation) == 0);

    MQTTClient_SSLOptions tls = MQTTClient_SSLOptions_initializer;
    tls.trustStore = CERTIFICATES "/ca.crt";
    tls.verify = true;
    MQTTClient_willOptions will = MQTTClient_willOptions_initializer;
    will.topicName = login->will_topic;
    will.message = WILL_PAYLOAD;
    will.qos = WILL_QOS;
    MQTTClient_connectOptions options = MQTTClient_connectOptions_initializer5;
    options.MQTTVersion = login->version;
    options.ssl = &tls;
    options.will = login->will_topic ? &will : NULL;
    options.cleanstart = login->version == 5 && !login->durable_id;
    options.cleansession = login->version != 5 && !login->durable_id;

    if (login->version == 5) {
        MQTTProperties properties = client_connect_properties(login);
        MQTTResponse response = MQTTClient_connect5(client->handle, &options, &properties, NULL);
        MQTTProperties_free(&properties);
        MQTTResponse_free(response);
        REQUIRE(response.reasonCode == 0);
    } else {
        REQUIRE(MQTTClient_connect(client->handle, &options) == 0);
    }
    client->knows_resumption = login->version != 5; /* with MQTT 5, Paho always reports 0 */
    client->has_resumed = options.returned.sessionPresent;
}

void paho_disconnect(struct client *client)
{
    MQTTClient_disconnect(client->handle, PATIENCE_S * 1000);
    MQTTClient_destroy(&client->handle);
}

int paho_subscribe(struct client *client, const char *filter, int qos, MQTTProperties *properties)
{
    if (client->version != 5) {
        REQUIRE(MQTTClient_subscribeMany(client->handle, 1, (char *const *)&filter, &qos) == 0);
        return qos;
    }
    MQTTResponse response = MQTTClient_subscribe5(client->handle, filter, qos, NULL, properties);
    MQTTResponse_free(response);
    return (int)response.reasonCode;
}

/* MQTTClient_waitForCompletion would take 100 ms each time. */
static bool has_finished_publishing(struct client *client)
{
    paho_poll(client);
    MQTTClient_deliveryToken *tokens = NULL;
    REQUIRE(MQTTClient_getPendingDeliveryTokens(client->handle, &tokens) == 0);
    bool has_finished = !tokens;
    if (tokens)
        MQTTClient_free(tokens);
    return has_finished;
}

void paho_publish(struct client *client, const struct letter *letter, MQTTProperties *properties)
{
    int size = (int)strlen(letter->payload);
    if (client->version == 5) {
        MQTTResponse response =
            MQTTClient_publish5(client->handle, letter->topic, size, letter->payload, letter->qos,
                                letter->is_retained, properties, NULL);
        REQUIRE(response.reasonCode == 0);
    } else {
        REQUIRE(MQTTClient_publish(client->handle, letter->topic, size, letter->payload,
                                   letter->qos, letter->is_retained, NULL) == 0);
    }
    AWAIT(has_finished_publishing(client));
}

void paho_poll(struct client *client)
{
    char *topic = NULL;
    int topic_size = 0;
    MQTTClient_message *message = NULL;
    REQUIRE(MQTTClient_receive(client->handle, &topic, &topic_size, &message, 1) == 0);
    if (!message)
        return;
    client_deliver(client, topic, (span){message->payload, (size_t)message->payloadlen},
                   message->qos, message->retained, &message->properties);
    MQTTClient_freeMessage(&message);
    MQTTClient_free(topic);
}
