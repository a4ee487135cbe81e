/* Making a configuration into the broker's working parts, at the start and at each reload. */
#include "base/fault.h"
#include "broker/private.h"

enum {
    SWEEP_MS = 250
};

weir_status setup_load(weir_broker *broker, struct setup **loaded, weir_fault *fault)
{
    struct loop *loop = &hub_in(broker)->loop;
    struct setup *setup = *loaded = heap_alloc_zeroed(loop->heap, HEAP_CONFIG, sizeof *setup);
    if (!setup)
        return WEIR_NO_MEMORY;
    weir_status status =
        config_load(&setup->config, loop->heap, loop->port->files, &broker->options, fault);
    setup->has_config = status == WEIR_OK;
    return status;
}

weir_status setup_build(weir_broker *broker, struct setup *setup, weir_fault *fault)
{
    struct hub *hub = hub_in(broker);
    struct config *config = &setup->config;
    const struct bridges *old = setup == broker->setup ? NULL : &broker->setup->bridges;
    weir_status status = config->has_acl ? acl_create(&hub->loop, config, &setup->acl) : WEIR_OK;
    if (status == WEIR_OK)
        status = queues_create(&setup->queues, hub, config);
    if (status == WEIR_OK)
        status = rules_create(&setup->rules, hub, config, &setup->queues, fault);
    if (status == WEIR_OK)
        status = declared_propose(&broker->server.router.declared, config->topics.declare);
    if (status == WEIR_OK)
        status = doors_create(&setup->doors, &broker->server, config, fault);
    return status == WEIR_OK ? bridges_create(&setup->bridges, hub, config, old, fault) : status;
}

void setup_adopt(weir_broker *broker, struct setup *setup, struct setup *old)
{
    struct router *router = &broker->server.router;
    if (old)
        bridges_part(&old->bridges);
    broker->setup = setup;
    broker->admin.bridges = &setup->bridges;
    router->hub.config = setup->config;
    router->hub.acl = setup->acl;
    router->rules = setup->rules;
    declared_settle(&router->declared, true);
    queues_adopt(&setup->queues, &router->hub, old ? &old->queues : NULL);
    if (old)
        queues_start(&setup->queues, &router->hub); /* before a bridge's news can be routed */
    bridges_adopt(&setup->bridges, old ? &old->bridges : NULL);
}

void setup_release(weir_broker *broker, struct setup *setup)
{
    if (!setup)
        return;
    bridges_release(&setup->bridges);
    doors_release(&setup->doors);
    rules_release(&setup->rules);
    queues_stop(&setup->queues, hub_in(broker));
    queues_release(&setup->queues);
    acl_destroy(setup->acl);
    if (setup->has_config)
        config_release(&setup->config);
    heap_free(hub_in(broker)->loop.heap, setup);
}

void setup_sweep(struct loop *loop, struct timer *timer)
{
    weir_broker *broker = OWNER_OF(timer, weir_broker, sweep);
    for (struct setup **link = &broker->setup->older; *link;) {
        struct setup *old = *link;
        if (doors_are_busy(&old->doors, &broker->server, old->replaced_ms) ||
            !bridges_have_stopped(&old->bridges)) {
            link = &old->older;
            loop_after(loop, timer, SWEEP_MS);
        } else {
            *link = old->older;
            setup_release(broker, old);
        }
    }
}

/* Reloading ----------------------------------------------------------------------------------- */

/* NULL, or the first key that differs and that only a start reads. */
static const char *key_needing_restart(const struct config *old, const struct config *config)
{
    const struct {
        const char *key;
        bool is_same;
    } keys[] = {
        {"memory", old->memory_bytes == config->memory_bytes},
        {"data_dir", span_is(span_of(old->data_dir), config->data_dir)},
        {"control_socket", span_is(span_of(old->control_socket), config->control_socket)},
        {"max_disk", old->max_disk_bytes == config->max_disk_bytes},
        {"sync", old->sync_interval_ms == config->sync_interval_ms},
        {"max_packet_size", old->max_packet_bytes == config->max_packet_bytes},
        {"console", console_is_unchanged(old, config)},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!keys[i].is_same)
            return keys[i].key;
    }
    return NULL;
}

/* All that can fail. The sockets come last, as only they are more than memory to put back. */
static weir_status prepare(weir_broker *broker, struct setup **setup, weir_fault *fault)
{
    weir_status status = setup_load(broker, setup, fault);
    if (status != WEIR_OK)
        return status;
    const char *key = key_needing_restart(&broker->setup->config, &(*setup)->config);
    if (key)
        return fault_set(fault, WEIR_INVALID, "\"%s\" has changed, which needs a restart", key);
    status = setup_build(broker, *setup, fault);
    if (status == WEIR_OK)
        status = queues_open(&(*setup)->queues, hub_in(broker), fault);
    return status == WEIR_OK ? doors_open(&(*setup)->doors, &broker->server, fault) : status;
}

static void replace(weir_broker *broker, struct setup *setup)
{
    struct loop *loop = &hub_in(broker)->loop;
    struct setup *old = setup->older = broker->setup;
    old->replaced_ms = loop->now_ms;
    setup_adopt(broker, setup, old);
    doors_adopt(&setup->doors, &broker->server);
    server_reselect(&broker->server);
    heap_set_reserve(loop->heap, 0); /* for the few small things that new bridges need */
    if (bridges_restore(&setup->bridges) != WEIR_OK)
        log_error(loop, "a bridge has no memory to start in; reload again when there is some");
    bridges_start(&setup->bridges);
    repeats_start(&broker->server.router.repeats);
    admin_review(&broker->admin);
    console_forget_logins(broker->console);
    loop_after(loop, &broker->sweep, 1); /* once what has just been closed has gone */
    for (size_t i = 0; i < setup->config.warnings.count; i++)
        log_warning(loop, "%s", setup->config.warnings.items[i]);
    log_info(loop, "the configuration is reloaded");
}

weir_status weir_reload(weir_broker *broker, weir_fault *fault)
{
    struct hub *hub = hub_in(broker);
    struct setup *setup = NULL;
    if (broker->stage != BROKER_SERVING)
        return fault_set(fault, WEIR_CLOSED, "the broker is stopping");
    fault->text[0] = '\0';
    heap_set_reserve(hub->loop.heap, RESERVE_BASE_BYTES);
    weir_status status = prepare(broker, &setup, fault);
    if (status == WEIR_OK) {
        replace(broker, setup);
    } else {
        if (!fault->text[0])
            fault_name(fault, status);
        declared_settle(&broker->server.router.declared, false);
        setup_release(broker, setup);
        log_error(&hub->loop, "the reload is refused, and nothing has changed: %s", fault->text);
    }
    heap_set_reserve(hub->loop.heap, broker_reserve_bytes(&hub->config));
    return status;
}
