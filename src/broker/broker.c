/* The broker: its parts, put together in order and taken apart in reverse. */
#include "weir/broker.h"

#include <stdio.h>

#include "base/fault.h"
#include "bridge/bridge.h"
#include "server/server.h"
#include "session/retained.h"

enum {
    RESERVE_BASE_BYTES = 64 * 1024,
    RAM_STORE_DIVISOR = 3,
};

enum stage {
    SERVING,
    PARTING, /* from clients and upstreams */
    FLUSHING,
};

struct weir_broker {
    struct server server;
    struct bridges bridges;
    enum stage stage;
    bool has_config;
};

static struct hub *hub_in(weir_broker *broker)
{
    return &broker->server.router.hub;
}

/* Enough to read the largest message from the store and send it on, with memory otherwise full. */
static size_t reserve_bytes(const struct config *config)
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
        return bridges_replay(&broker->bridges, record);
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
    channels_continue(hub_in(context));
}

static void destroy(weir_broker *broker)
{
    struct hub *hub = hub_in(broker);
    bridges_release(&broker->bridges);
    server_release(&broker->server);
    router_release(&broker->server.router);
    queues_stop(hub);
    if (hub->store) {
        retained_free_all(hub);
        store_destroy(hub->store);
    }
    hub_release(hub);
    if (broker->has_config)
        config_release(&hub->config);
    loop_release(&hub->loop);
}

/* Parts that find memory full leave the words to this. */
static weir_status conclude(weir_broker *broker, weir_status status, weir_fault *fault)
{
    if (status != WEIR_OK && broker)
        destroy(broker);
    if (status != WEIR_OK && !fault->text[0])
        fault_set(fault, status, "cannot start: %s%s", weir_status_text(status),
                  status == WEIR_NO_MEMORY ? "; raise \"memory\"" : "");
    return status;
}

static weir_status configure(weir_port *port, const weir_options *options, void *region,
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
    weir_status status = config_load(&hub->config, heap, port->files, options, fault);
    broker->has_config = status == WEIR_OK;
    return status;
}

/* All that needs neither the store nor the network. */
static weir_status assemble(weir_broker *broker, weir_fault *fault)
{
    struct hub *hub = hub_in(broker);
    heap_set_reserve(hub->loop.heap, reserve_bytes(&hub->config));
    weir_status status = hub_init(hub);
    if (status == WEIR_OK)
        status = queues_create(hub);
    if (status == WEIR_OK)
        status = router_init(&broker->server.router, fault);
    if (status == WEIR_OK)
        status = server_init(&broker->server, fault);
    return status == WEIR_OK ? bridges_create(&broker->bridges, hub, fault) : status;
}

static uint64_t store_limit_bytes(const struct config *config)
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
    const struct store_options options = {
        config->data_dir, store_limit_bytes(config), config->sync_interval_ms, broker, replay,
        note_progress};
    hub->store = store_create(&hub->loop, &options);
    /* What fitted in the last run, with the reserve's help, has to fit again. */
    heap_set_reserve(hub->loop.heap, RESERVE_BASE_BYTES);
    weir_status status = hub->store ? store_recover(hub->store, fault) : WEIR_NO_MEMORY;
    if (status == WEIR_OK)
        status = queues_start(hub, fault);
    if (status == WEIR_OK)
        status = bridges_restore(&broker->bridges);
    if (status == WEIR_OK)
        status = server_restore(&broker->server);
    heap_set_reserve(hub->loop.heap, reserve_bytes(config));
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
}

weir_status weir_start(weir_port *port, const weir_options *options, void *region,
                       size_t region_bytes, weir_broker **started, weir_fault *fault)
{
    weir_broker *broker = NULL;
    weir_status status = configure(port, options, region, region_bytes, &broker, fault);
    if (status == WEIR_OK)
        status = assemble(broker, fault);
    if (status == WEIR_OK)
        status = recover(broker, fault);
    if (status == WEIR_OK)
        status = server_listen(&broker->server, fault);
    if (status != WEIR_OK)
        return conclude(broker, status, fault);

    struct hub *hub = hub_in(broker);
    repeats_start(&broker->server.router.repeats);
    store_start(hub->store);
    server_start(&broker->server);
    log_start(hub);
    bridges_start(&broker->bridges);
    log_info(&hub->loop, "ready");
    *started = broker;
    return WEIR_OK;
}

bool weir_turn(weir_broker *broker, int wait_max_ms)
{
    struct hub *hub = hub_in(broker);
    if (broker->stage == PARTING && server_has_stopped(&broker->server) &&
        bridges_have_stopped(&broker->bridges)) {
        broker->stage = FLUSHING;
        queues_stop(hub);
        store_stop(hub->store);
    }
    if (broker->stage == FLUSHING && store_has_stopped(hub->store))
        return false;
    loop_turn(&hub->loop, wait_max_ms);
    return true;
}

void weir_stop(weir_broker *broker)
{
    if (broker->stage != SERVING)
        return;
    broker->stage = PARTING;
    log_info(&hub_in(broker)->loop, "stopping");
    server_stop(&broker->server);
    bridges_stop(&broker->bridges);
}

weir_status weir_close(weir_broker *broker, weir_fault *fault)
{
    struct hub *hub = hub_in(broker);
    weir_status status = WEIR_OK;
    if (store_failures(hub->store) > 0)
        status = fault_set(fault, WEIR_IO,
                           "the store could not be brought up to date; what was acknowledged after "
                           "a sync is kept");
    destroy(broker);
    return status;
}

weir_status weir_measure(weir_port *port, const weir_options *options, void *scratch,
                         size_t scratch_bytes, size_t *region_bytes, weir_fault *fault)
{
    weir_broker *broker = NULL;
    weir_status status = configure(port, options, scratch, scratch_bytes, &broker, fault);
    if (status != WEIR_OK)
        return conclude(broker, status, fault);
    *region_bytes = (size_t)hub_in(broker)->config.memory_bytes;
    destroy(broker);
    return WEIR_OK;
}

static void describe(struct hub *hub, weir_line_visitor *visit, void *context)
{
    const struct config *config = &hub->config;
    struct heap *heap = hub->loop.heap;
    size_t room_bytes = heap_room_bytes(heap);
    size_t store_bytes = store_memory_bytes(heap_size_bytes(heap)) +
                         (config->data_dir ? 0 : (size_t)store_limit_bytes(config));
    const struct {
        const char *label;
        size_t size_bytes;
    } rows[] = {
        {"memory, mapped once and touched only as it is used", heap_size_bytes(heap)},
        {"  configuration, rules, certificates and the input buffer",
         heap_size_bytes(heap) - room_bytes - reserve_bytes(config)},
        {config->data_dir ? "  the store's buffers, under load" : "  the store, which is in memory",
         store_bytes},
        {"  reserve, for draining when the rest is full", reserve_bytes(config)},
        {"  clients, subscriptions, retained topics, messages in flight",
         room_bytes - MIN(room_bytes, store_bytes)},
        {"    of which one slow subscriber may hold", hub->output_limit_bytes},
        {"largest packet", (size_t)config->max_packet_bytes},
    };
    char line[sizeof(weir_fault) + 16];
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        snprintf(line, sizeof line, "%-62s %8zu KB", rows[i].label, rows[i].size_bytes / 1024);
        visit(context, line);
    }
    visit(context, "outside it: the threads' stacks, the program's and its libraries' static data, "
                   "and the C library's name lookup");
    for (size_t i = 0; i < config->warnings.count; i++) {
        snprintf(line, sizeof line, "warning: %s", config->warnings.items[i]);
        visit(context, line);
    }
    visit(context, "the configuration is valid");
}

weir_status weir_check(weir_port *port, const weir_options *options, void *region,
                       size_t region_bytes, weir_line_visitor *visit, void *context,
                       weir_fault *fault)
{
    weir_broker *broker = NULL;
    weir_status status = configure(port, options, region, region_bytes, &broker, fault);
    if (status == WEIR_OK)
        status = assemble(broker, fault);
    if (status != WEIR_OK)
        return conclude(broker, status, fault);
    describe(hub_in(broker), visit, context);
    destroy(broker);
    return WEIR_OK;
}
