/* Setting a router up from the configuration's diverts and queues. */
#include "route/plan.h"

static weir_status add_rule(struct router *router, struct rule rule)
{
    struct rule *added = &router->all_rules[router->rule_count++];
    *added = rule;
    if (!router->rules)
        router->rules = tree_create(router->hub.loop.heap, HEAP_ROUTE, router->hub.loop.hash_seed);
    struct tree_node *node = router->rules ? tree_insert(router->rules, rule.intake->filter) : NULL;
    if (!node)
        return WEIR_NO_MEMORY;
    added->next = tree_value(node);
    tree_set_value(router->rules, node, added);
    return WEIR_OK;
}

weir_status router_init(struct router *router, weir_fault *fault)
{
    struct hub *hub = &router->hub;
    struct config *config = &hub->config;
    router->scratch = (struct arena){.heap = hub->loop.heap, .use = HEAP_ROUTE};
    repeats_init(&router->repeats, hub);
    router->all_rules = arena_alloc(&config->arena, (config->diverts.count + config->queues.count) *
                                                        sizeof(struct rule));
    if (!router->all_rules || !arena_alloc(&router->scratch, 1))
        return WEIR_NO_MEMORY;

    /* From the last, so that rules with the same filter are met in the file's order. */
    weir_status status = declared_init(&router->declared, hub);
    for (size_t i = config->diverts.count; status == WEIR_OK && i-- > 0;) {
        const struct config_divert *divert = &config->diverts.items[i];
        struct rule rule = {.intake = &divert->intake, .divert = divert};
        if (divert->transform.count > 0)
            status = transform_create(&hub->loop, config, divert, &rule.transform, fault);
        if (status == WEIR_OK)
            status = add_rule(router, rule);
    }
    for (size_t i = config->queues.count; status == WEIR_OK && i-- > 0;) {
        const struct config_intake *intake = &config->queues.items[i].intake;
        if (intake->filter.size > 0)
            status = add_rule(router, (struct rule){.intake = intake, .queue = &hub->queues[i]});
    }
    return status;
}

void router_release(struct router *router)
{
    struct heap *heap = router->hub.loop.heap;
    for (size_t i = 0; i < router->rule_count; i++) {
        if (router->all_rules[i].transform)
            transform_destroy(router->all_rules[i].transform);
    }
    tree_destroy(router->rules);
    declared_release(&router->declared);
    repeats_release(&router->repeats);
    heap_free(heap, router->matches.items);
    heap_free(heap, router->recipients.items);
    heap_free(heap, router->targets.items);
    arena_release(&router->scratch);
}
