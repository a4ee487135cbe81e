/* Paho's asynchronous interface, MQTTAsync. Its callbacks run on Paho's threads. */
#include <MQTTAsync.h>

#include "interop/client.h"

enum {
    PENDING = -100,
    FAILED = 0x80
};

static void on_success(void *context, MQTTAsync_successData *data)
{
    (void)data;
    ((struct client *)context)->outcome = 0;
}

static void on_subscribed(void *context, MQTTAsync_successData *data)
{
    ((struct client *)context)->outcome = data->alt.qos;
}

static void on_connected(void *context, MQTTAsync_successData *data)
{
    ((struct client *)context)->has_resumed = data->alt.connect.sessionPresent;
    on_success(context, data);
}

static void on_failure(void *context, MQTTAsync_failureData *data)
{
    (void)data;
    ((struct client *)context)->outcome = FAILED;
}

static void on_success5(void *context, MQTTAsync_successData5 *data)
{
    ((struct client *)context)->outcome = (int)data->reasonCode;
}

static void on_connected5(void *context, MQTTAsync_successData5 *data)
{
    ((struct client *)context)->has_resumed = data->alt.connect.sessionPresent;
    on_success5(context, data);
}

static void on_failure5(void *context, MQTTAsync_failureData5 *data)
{
    ((struct client *)context)->outcome = MAX((int)data->reasonCode, FAILED);
}

static int on_message(void *context, char *topic, int topic_size, MQTTAsync_message *message)
{
    (void)topic_size;
    client_deliver(context, topic, (span){message->payload, (size_t)message->payloadlen},
                   message->qos, message->retained, &message->properties);
    MQTTAsync_freeMessage(&message);
    MQTTAsync_free(topic);
    return true;
}

/* Paho's three kinds of options name their callbacks alike, and take only one version's. */
#define EXPECT_ANSWER(client, options, success, success5)                                          \
    do {                                                                                           \
        (client)->outcome = PENDING;                                                               \
        (options).context = (client);                                                              \
        if ((client)->version == 5) {                                                              \
            (options).onSuccess5 = (success5);                                                     \
            (options).onFailure5 = on_failure5;                                                    \
        } else {                                                                                   \
            (options).onSuccess = (success);                                                       \
            (options).onFailure = on_failure;                                                      \
        }                                                                                          \
    } while (0)

static int outcome_of(struct client *client, int call_status)
{
    REQUIRE(call_status == MQTTASYNC_SUCCESS);
    AWAIT(client->outcome != PENDING);
    return client->outcome;
}

void paho_connect(struct client *client, const struct login *login)
{
    MQTTAsync_createOptions creation = MQTTAsync_createOptions_initializer;
    creation.MQTTVersion = login->version;
    const char *id = login->durable_id ? login->durable_id : "";
    REQUIRE(MQTTAsync_createWithOptions(&client->handle, login->url, id,
                                        MQTTCLIENT_PERSISTENCE_NONE, NULL, &creation) == 0);
    REQUIRE(MQTTAsync_setCallbacks(client->handle, client, NULL, on_message, NULL) == 0);

    MQTTAsync_SSLOptions tls = MQTTAsync_SSLOptions_initializer;
    tls.trustStore = CERTIFICATES "/ca.crt";
    tls.verify = true;
    MQTTAsync_willOptions will = MQTTAsync_willOptions_initializer;
    will.topicName = login->will_topic;
    will.message = WILL_PAYLOAD;
    will.qos = WILL_QOS;
    MQTTProperties properties = client_connect_properties(login);
    MQTTAsync_connectOptions options = MQTTAsync_connectOptions_initializer5;
    options.MQTTVersion = login->version;
    options.ssl = &tls;
    options.will = login->will_topic ? &will : NULL;
    options.cleanstart = login->version == 5 && !login->durable_id;
    options.cleansession = login->version != 5 && !login->durable_id;
    options.connectProperties = login->version == 5 ? &properties : NULL;

    EXPECT_ANSWER(client, options, on_connected, on_connected5);
    REQUIRE(outcome_of(client, MQTTAsync_connect(client->handle, &options)) == 0);
    MQTTProperties_free(&properties);
    client->knows_resumption = true;
}

void paho_disconnect(struct client *client)
{
    MQTTAsync_disconnectOptions options = MQTTAsync_disconnectOptions_initializer;
    options.timeout = PATIENCE_S * 1000;
    EXPECT_ANSWER(client, options, on_success, on_success5);
    CHECK_NUMBER(outcome_of(client, MQTTAsync_disconnect(client->handle, &options)), 0);
    MQTTAsync_destroy(&client->handle);
}

int paho_subscribe(struct client *client, const char *filter, int qos, MQTTProperties *properties)
{
    MQTTAsync_responseOptions options = MQTTAsync_responseOptions_initializer;
    options.properties = *properties;
    EXPECT_ANSWER(client, options, on_subscribed, on_success5);
    return outcome_of(client, MQTTAsync_subscribe(client->handle, filter, qos, &options));
}

void paho_publish(struct client *client, const struct letter *letter, MQTTProperties *properties)
{
    MQTTAsync_responseOptions options = MQTTAsync_responseOptions_initializer;
    options.properties = *properties;
    EXPECT_ANSWER(client, options, on_success, on_success5);
    int status = MQTTAsync_send(client->handle, letter->topic, (int)strlen(letter->payload),
                                letter->payload, letter->qos, letter->is_retained, &options);
    REQUIRE(outcome_of(client, status) < FAILED);
}

void paho_poll(struct client *client)
{
    (void)client; /* Paho's thread reads */
}
