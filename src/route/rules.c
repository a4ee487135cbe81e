/* Setting a router up from the configuration's diverts and queues. */
#include "route/plan.h"

static weir_status add_rule(struct rules *rules, struct loop *loop, struct rule rule)
{
    struct rule *added = &rules->all[rules->count++];
    *added = rule;
    if (!rules->tree)
        rules->tree = tree_create(loop->heap, HEAP_ROUTE, loop->hash_seed);
    struct tree_node *node = rules->tree ? tree_insert(rules->tree, rule.intake->filter) : NULL;
    if (!node)
        return WEIR_NO_MEMORY;
    added->next = tree_value(node);
    tree_set_value(rules->tree, node, added);
    return WEIR_OK;
}

weir_status rules_create(struct rules *rules, struct hub *hub, struct config *config,
                         struct queues *queues, weir_fault *fault)
{
    rules->all =
        arena_alloc(&config->arena, (config->diverts.count + queues->count) * sizeof(struct rule));
    /* From the last, so that rules with the same filter are met in the file's order. */
    weir_status status = rules->all ? WEIR_OK : WEIR_NO_MEMORY;
    for (size_t i = config->diverts.count; status == WEIR_OK && i-- > 0;) {
        const struct config_divert *divert = &config->diverts.items[i];
        struct rule rule = {.intake = &divert->intake, .divert = divert};
        if (divert->transform.count > 0)
            status = transform_create(&hub->loop, config, divert, &rule.transform, fault);
        if (status == WEIR_OK)
            status = add_rule(rules, &hub->loop, rule);
    }
    for (size_t i = config->queues.count; status == WEIR_OK && i-- > 0;) {
        const struct config_intake *intake = &config->queues.items[i].intake;
        if (intake->filter.size > 0)
            status = add_rule(rules, &hub->loop,
                              (struct rule){.intake = intake, .queue = &queues->items[i]});
    }
    return status;
}

void rules_release(struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        transform_destroy(rules->all[i].transform);
    tree_destroy(rules->tree);
}

weir_status router_init(struct router *router)
{
    struct hub *hub = &router->hub;
    router->scratch = (struct arena){.heap = hub->loop.heap, .use = HEAP_ROUTE};
    repeats_init(&router->repeats, hub);
    return arena_alloc(&router->scratch, 1) ? declared_init(&router->declared, hub)
                                            : WEIR_NO_MEMORY;
}

void router_release(struct router *router)
{
    struct heap *heap = router->hub.loop.heap;
    declared_release(&router->declared);
    repeats_release(&router->repeats);
    heap_free(heap, router->matches.items);
    heap_free(heap, router->recipients.items);
    heap_free(heap, router->targets.items);
    arena_release(&router->scratch);
}
