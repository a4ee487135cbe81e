#include "site.h"

#include <stdio.h>

#define UP_KINDS (BIT(KIND_DATA) | BIT(KIND_ALARM))

static unsigned pick(struct site *site, unsigned least, unsigned most)
{
    return least + (unsigned)sim_random(site->rig->world, most - least + 1);
}

static struct client *add_client(struct site *site, struct instance *broker, const char *name)
{
    struct client *client = client_add(broker, name, (uint8_t)pick(site, MQTT_3_1_1, MQTT_5));
    client->peer.window = pick(site, 0, 3) ? pick(site, 2, 20) : 1;
    client->receive_maximum = (uint16_t)pick(site, 0, 8);
    return client;
}

/* Its readers use QoS 2, and so are owed each message once only, three times in four. */
static struct outlet *add_outlet(struct site *site, const char *name, unsigned kinds)
{
    struct outlet *outlet = &site->model.outlets[site->model.outlet_count++];
    *outlet = (struct outlet){.name = name, .kinds = kinds, .is_once_only = pick(site, 0, 3) > 0};
    return outlet;
}

static struct client *add_reader(struct site *site, struct outlet *outlet, struct instance *broker,
                                 const char *name, const char *filter, unsigned colours)
{
    struct client *client = add_client(site, broker, name);
    client_subscribe(client, filter, outlet->is_once_only ? 2 : 1);
    outlet_add_reader(outlet, &client->peer, colours);
    site->readers[site->reader_count++] = client;
    return client;
}

static void add_local_readers(struct site *site)
{
    struct instance *gateway = site->brokers[0];
    struct outlet *alarms = add_outlet(site, "the subscriber", BIT(KIND_ALARM));
    alarms->is_subscription = true;
    add_reader(site, alarms, gateway, "subscriber", "site/up/alarm/#", ALL_COLOURS);

    struct outlet *reds = add_outlet(site, "the selective subscriber", BIT(KIND_ALARM));
    reds->is_subscription = true;
    add_reader(site, reds, gateway, "selective", "$select/(payload.colour = 'red')/site/+/alarm/+",
               BIT(COLOUR_RED));

    add_reader(site, add_outlet(site, "the audit set", BIT(KIND_JOB)), gateway, "auditor",
               "$queue/jobs/audit", ALL_COLOURS & ~BIT(COLOUR_GREY));

    struct outlet *recent = add_outlet(site, "the queue that drops its oldest", BIT(KIND_JOB));
    recent->drops_oldest = true;
    add_reader(site, recent, gateway, "glancer", "$queue/recent", ALL_COLOURS);

    struct outlet *billing = add_outlet(site, "the billing set", BIT(KIND_JOB));
    struct client *fickle =
        add_reader(site, billing, gateway, "biller-r",
                   "$select/(payload.colour = 'red')/$queue/jobs/billing", BIT(COLOUR_RED));
    fickle->is_clean = !billing->is_once_only;
    add_reader(site, billing, gateway, "biller-rg",
               "$select/(payload.colour IN ('red', 'green'))/$queue/jobs/billing",
               BIT(COLOUR_RED) | BIT(COLOUR_GREEN));
    site->latecomer =
        add_reader(site, billing, gateway, "latecomer",
                   "$select/(payload.colour = 'blue')/$queue/jobs/billing", BIT(COLOUR_BLUE));
    site->reader_count--;
    client_set_offline(site->latecomer, true);
}

/* `next` is NULL for the last broker, which keeps what comes up in a queue. */
static void configure(struct site *site, size_t index, const char *next)
{
    static const char jobs[] =
        "{'name': 'jobs', 'topic': 'site/job/#', 'selector': "
        "'payload.colour <> `grey`', 'application_sets': ['billing', 'audit']}, "
        "{'name': 'recent', 'topic': 'site/job/#', 'max_size': '48KB', 'max_messages': 12, "
        "'when_full': 'drop_oldest'}";
    char bridge[512] = "";
    if (next) {
        /* Between two Weirs, weir-id makes even QoS 1 once only. */
        unsigned qos = index + 1 < site->broker_count && pick(site, 0, 3) == 0 ? 1 : 2;
        unsigned window = pick(site, 1, 40);
        snprintf(bridge, sizeof bridge,
                 "{'name': 'up', 'topic': 'site/up/#', 'url': 'mqtt://%s', 'qos': %u, "
                 "'max_in_flight': %u, 'keepalive': '5s', 'connect_timeout': '3s', "
                 "'reconnect_min': '100ms', 'reconnect_max': '1s'%s}",
                 next, qos, window,
                 index == 0 && site->broker_count > 1 ? ", 'client_id': '" SITE_BRIDGE_ID "'" : "");
    }
    unsigned disk_mib = pick(site, 0, 1) ? 1 : pick(site, 2, 4);
    static const char *const keepings[] = {"", "'sync': '1s', ", "'data_dir': null, "};
    enum keeping keeping = index == 0 ? site->keeping : KEEPING_SYNCED;
    unsigned memory_mib = keeping == KEEPING_IN_MEMORY ? 3 : pick(site, 1, 2);
    site->max_disk_bytes[index] = (uint64_t)disk_mib * KIB * KIB;
    instance_configure(site->brokers[index],
                       "%s'memory': '%uMB', 'max_disk': '%uMB', 'queues': [%s], 'bridges': [%s]",
                       keepings[keeping], memory_mib, disk_mib,
                       index == 0 ? jobs
                       : next     ? ""
                                  : "{'name': 'all', 'topic': 'site/up/#'}",
                       bridge);
}

struct site *site_create(struct rig *rig, bool is_plain)
{
    static const char *const broker_names[] = {"gateway", "second", "third"};
    static const char *const sensor_names[] = {"sensor0", "sensor1", "sensor2", "sensor3"};
    struct site *site = rig_alloc(rig, sizeof *site, NULL);
    site->rig = rig;

    if (!is_plain && pick(site, 0, 5) == 0)
        site->keeping = (enum keeping)pick(site, KEEPING_BY_INTERVAL, KEEPING_IN_MEMORY);
    bool ends_in_mock = is_plain || pick(site, 0, 1);
    bool has_relay = !is_plain && pick(site, 0, 3) == 0;
    size_t broker_count = 1U + has_relay + !ends_in_mock;
    for (size_t i = 0; i < broker_count; i++)
        site->brokers[i] = instance_add(rig, broker_names[i]);
    site->broker_count = broker_count;
    for (size_t i = 0; i < broker_count; i++)
        configure(site, i,
                  i + 1 < broker_count ? broker_names[i + 1]
                  : ends_in_mock       ? "mock"
                                       : NULL);

    struct outlet *far_end = add_outlet(site, "the far end", UP_KINDS);
    if (ends_in_mock) {
        site->mock = upstream_add(rig, "mock");
        site->mock->script.lacks_mqtt5 = pick(site, 0, 2) == 0;
        site->mock->script.receive_maximum = (uint16_t)pick(site, 0, 20);
        far_end->is_once_only = true;
        outlet_add_reader(far_end, &site->mock->peer, ALL_COLOURS);
    } else {
        add_reader(site, far_end, site->brokers[broker_count - 1], "consumer", "$queue/all",
                   ALL_COLOURS);
    }
    add_local_readers(site);

    site->model.sensor_count = pick(site, 1, MODEL_SENSORS_MAX);
    for (size_t i = 0; i < site->model.sensor_count; i++) {
        site->model.sensors[i] = add_client(site, site->brokers[0], sensor_names[i]);
        site->sensor_qos[i] = i == 0 ? 2 : (uint8_t)pick(site, 1, 2);
    }
    return site;
}
