/* The broker: its parts, put together in order and taken apart in reverse. */
#include "base/fault.h"
#include "broker/private.h"
#include "session/retained.h"

enum {
    RAM_STORE_DIVISOR = 3
};

/* Enough to read the largest message from the store and send it on, with memory otherwise full. */
size_t broker_reserve_bytes(const struct config *config)
{
    return RESERVE_BASE_BYTES + (size_t)MIN(2 * config->max_packet_bytes, config->memory_bytes / 3);
}

static weir_status replay(void *context, const struct record *record)
{
    weir_broker *broker = context;
    struct router *router = &broker->server.router;
    switch (record->type) {
    case RECORD_RETAINED:
        return retained_replay(&router->hub, record);
    case RECORD_SUBSCRIPTION:
        return subscription_replay(&router->hub, record);
    case RECORD_SEEN:
    case RECORD_IDENTITY:
        return repeats_replay(&router->repeats, record);
    case RECORD_BRIDGE:
        return bridges_replay(&broker->setup->bridges, record);
    case RECORD_TOPIC:
        return declared_replay(&router->declared, record);
    case RECORD_WILL:
        return will_replay(&broker->server, record);
    default:
        return session_replay(&router->hub, record);
    }
}

static void note_progress(void *context)
{
    weir_broker *broker = context;
    channels_continue(hub_in(broker));
    admin_continue(&broker->admin);
}

static weir_status reload(void *broker, weir_fault *fault)
{
    return weir_reload(broker, fault);
}

weir_status broker_conclude(weir_broker *broker, weir_status status, weir_fault *fault)
{
    /* Parts that find memory full leave the words to this. */
    if (status != WEIR_OK && !fault->text[0])
        fault_set(fault, status, "cannot start: %s%s", weir_status_text(status),
                  status == WEIR_NO_MEMORY ? "; raise \"memory\"" : "");
    if (!broker)
        return status;
    struct hub *hub = hub_in(broker);
    loop_cancel(&hub->loop, &broker->sweep);
    console_destroy(broker->console);
    admin_stop(&broker->admin);
    server_release(&broker->server);
    setup_release(broker, broker->setup);
    router_release(&broker->server.router);
    if (hub->store) {
        retained_free_all(hub);
        store_destroy(hub->store);
    }
    hub_release(hub);
    loop_release(&hub->loop);
    return status;
}

weir_status broker_configure(weir_port *port, const weir_options *options, void *region,
                             size_t region_bytes, weir_broker **made, weir_fault *fault)
{
    fault->text[0] = '\0';
    struct heap *heap = heap_create(region, region_bytes, 0);
    weir_broker *broker = *made =
        heap ? heap_alloc_zeroed(heap, HEAP_CONFIG, sizeof *broker) : NULL;
    if (!broker)
        return WEIR_NO_MEMORY;
    struct hub *hub = hub_in(broker);
    loop_init(&hub->loop, port, heap, options->log_level);
    broker->options = *options;
    broker->sweep.expire = setup_sweep;
    broker->admin = (struct admin){.server = &broker->server, .reload = reload, .context = broker};
    server_init(&broker->server);
    weir_status status = setup_load(broker, &broker->setup, fault);
    if (status == WEIR_OK)
        hub->config = broker->setup->config;
    return status;
}

weir_status broker_assemble(weir_broker *broker, weir_fault *fault)
{
    struct hub *hub = hub_in(broker);
    heap_set_reserve(hub->loop.heap, broker_reserve_bytes(&hub->config));
    weir_status status = hub_init(hub);
    if (status == WEIR_OK)
        status = router_init(&broker->server.router);
    if (status == WEIR_OK)
        status = setup_build(broker, broker->setup, fault);
    if (status == WEIR_OK)
        setup_adopt(broker, broker->setup, NULL);
    return status == WEIR_OK ? console_create(&broker->admin, &broker->console, fault) : status;
}

uint64_t broker_store_limit_bytes(const struct config *config)
{
    uint64_t in_memory_bytes = config->memory_bytes / RAM_STORE_DIVISOR;
    if (config->data_dir)
        return config->max_disk_bytes;
    return config->max_disk_bytes ? MIN(config->max_disk_bytes, in_memory_bytes) : in_memory_bytes;
}

static weir_status recover(weir_broker *broker, weir_fault *fault)
{
    struct hub *hub = hub_in(broker);
    const struct config *config = &hub->config;
    const struct store_options options = {config->data_dir,
                                          broker_store_limit_bytes(config),
                                          config->sync_interval_ms,
                                          broker,
                                          replay,
                                          note_progress};
    hub->store = store_create(&hub->loop, &options);
    /* What fitted in the last run, with the reserve's help, has to fit again. */
    heap_set_reserve(hub->loop.heap, RESERVE_BASE_BYTES);
    weir_status status = hub->store ? store_recover(hub->store, fault) : WEIR_NO_MEMORY;
    if (status == WEIR_OK)
        status = queues_open(&broker->setup->queues, hub, fault);
    if (status == WEIR_OK) {
        queues_start(&broker->setup->queues, hub);
        status = bridges_restore(&broker->setup->bridges);
    }
    if (status == WEIR_OK)
        status = server_restore(&broker->server);
    heap_set_reserve(hub->loop.heap, broker_reserve_bytes(config));
    return status;
}

static void log_start(struct hub *hub)
{
    const struct config *config = &hub->config;
    struct loop *loop = &hub->loop;
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning(loop, "%s", config->warnings.items[i]);
    if (config->data_dir)
        log_info(loop, "the store in %s holds %llu KB, and may take %llu KB", config->data_dir,
                 (unsigned long long)store_used_bytes(hub->store) / 1024,
                 (unsigned long long)store_max_bytes(hub->store) / 1024);
    else
        log_warning(loop, "there is no data_dir: queues, sessions and retained messages live in "
                          "memory, and are lost when the broker stops");
    if (config->data_dir && config->sync_interval_ms)
        log_warning(loop,
                    "\"sync\" is an interval: a power cut can lose what was acknowledged in "
                    "the last %llu ms",
                    (unsigned long long)config->sync_interval_ms);
    for (size_t i = 0; i < config->listeners.count; i++)
        log_info(loop, "listening on %s", config->listeners.items[i].url.text);
    if (config->console.listener.url.text)
        log_info(loop, "the console is at %s", config->console.listener.url.text);
}

weir_status weir_start(weir_port *port, const weir_options *options, void *region,
                       size_t region_bytes, weir_broker **started, weir_fault *fault)
{
    weir_broker *broker = NULL;
    weir_status status = broker_configure(port, options, region, region_bytes, &broker, fault);
    if (status == WEIR_OK)
        status = broker_assemble(broker, fault);
    if (status == WEIR_OK)
        status = recover(broker, fault);
    if (status == WEIR_OK)
        status = doors_open(&broker->setup->doors, &broker->server, fault);
    if (status == WEIR_OK)
        status = console_open(broker->console, fault);
    if (status != WEIR_OK)
        return broker_conclude(broker, status, fault);

    struct hub *hub = hub_in(broker);
    doors_adopt(&broker->setup->doors, &broker->server);
    repeats_start(&broker->server.router.repeats);
    store_start(hub->store);
    server_start(&broker->server);
    log_start(hub);
    bridges_start(&broker->setup->bridges);
    admin_start(&broker->admin);
    log_info(&hub->loop, "ready");
    *started = broker;
    return WEIR_OK;
}

bool weir_turn(weir_broker *broker, int wait_max_ms)
{
    struct hub *hub = hub_in(broker);
    if (broker->stage == BROKER_PARTING && server_has_stopped(&broker->server) &&
        bridges_have_stopped(&broker->setup->bridges) && !broker->setup->older &&
        !doors_are_busy(&broker->setup->doors, &broker->server, 0)) {
        broker->stage = BROKER_FLUSHING;
        queues_stop(&broker->setup->queues, hub);
        store_stop(hub->store);
    }
    if (broker->stage == BROKER_FLUSHING && store_has_stopped(hub->store))
        return false;
    loop_turn(&hub->loop, wait_max_ms);
    store_check_clock(hub->store);
    return true;
}

void weir_stop(weir_broker *broker)
{
    if (broker->stage != BROKER_SERVING)
        return;
    broker->stage = BROKER_PARTING;
    log_info(&hub_in(broker)->loop, "stopping");
    console_stop(broker->console);
    admin_stop(&broker->admin);
    server_stop(&broker->server);
    bridges_stop(&broker->setup->bridges);
}

weir_status weir_close(weir_broker *broker, weir_fault *fault)
{
    struct hub *hub = hub_in(broker);
    weir_status status = WEIR_OK;
    if (store_failures(hub->store) > 0)
        status = fault_set(fault, WEIR_IO,
                           "the store could not be brought up to date; what was acknowledged after "
                           "a sync is kept");
    return broker_conclude(broker, status, fault);
}
