/* Making a configuration's queues, and putting them in the place of the last one's. */
#include <stdio.h>

#include "base/fault.h"
#include "session/queue.h"

enum {
    DEAD_LETTER_DIVISOR = 32, /* of the disk, by default, for a queue that only they enter */
    SLACK_DIVISOR = 16,       /* left for entries, and for space not yet reclaimed */
};

/* The set after `set`, going on from one queue to the next; or the first. */
static struct group *next_set(const struct queues *queues, struct group *set)
{
    if (set && set + 1 < set->queue->sets + set->queue->set_count)
        return set + 1;
    size_t at = set ? (size_t)(set->queue - queues->items) + 1 : 0;
    return at < queues->count ? queues->items[at].sets : NULL;
}

static span stored_name(const struct group *set)
{
    return span_after(set->name, sizeof QUEUE_PREFIX - 1);
}

struct group *queue_find_set(struct hub *hub, span name, weir_fault *fault)
{
    span rest = name;
    span queue_name = span_cut(&rest, '/');
    struct table_node *node = table_bucket(&hub->queue_names, hub_hash(hub, queue_name));
    while (node && !span_is(queue_name, OWNER_OF(node, struct queue, node)->config->name))
        node = node->next;
    if (!node) {
        fault_set(fault, WEIR_NOT_FOUND, "there is no queue named %.*s", SPAN_ARG(queue_name));
        return NULL;
    }
    struct queue *queue = OWNER_OF(node, struct queue, node);
    for (size_t i = 0; i < queue->set_count; i++) {
        if (span_equal(stored_name(&queue->sets[i]), name))
            return &queue->sets[i];
    }
    fault_set(fault, WEIR_NOT_FOUND, "queue %s is read as %.*s%s", queue->config->name,
              SPAN_ARG(queue->sets[0].name),
              queue->set_count > 1 ? ", or by the name of another of its application sets" : "");
    return NULL;
}

static bool create_sets(struct arena *arena, struct queue *queue)
{
    const struct config_names *names = &queue->config->application_sets;
    size_t count = MAX(names->count, 1);
    queue->sets = arena_alloc(arena, count * sizeof *queue->sets);
    for (; queue->sets && queue->set_count < count; queue->set_count++) {
        const char *name = names->count ? names->items[queue->set_count] : "";
        size_t size = sizeof QUEUE_PREFIX "/" + strlen(queue->config->name) + strlen(name);
        char *text = arena_alloc(arena, size);
        if (!text)
            return false;
        snprintf(text, size, QUEUE_PREFIX "%s%s%s", queue->config->name, *name ? "/" : "", name);
        struct group *set = &queue->sets[queue->set_count];
        *set = (struct group){.name = span_of(text), .queue = queue, .pump.run = queue_pump};
        list_init(&set->members);
    }
    return queue->sets != NULL;
}

weir_status queues_create(struct queues *queues, struct hub *hub, struct config *config)
{
    queues->has_acl = config->has_acl;
    queues->items = arena_alloc(&config->arena, config->queues.count * sizeof(struct queue));
    if (!queues->items || !table_init(&queues->names, hub->loop.heap, HEAP_ROUTE))
        return WEIR_NO_MEMORY;
    for (; queues->count < config->queues.count; queues->count++) {
        struct queue *queue = &queues->items[queues->count];
        *queue = (struct queue){.config = &config->queues.items[queues->count],
                                .expiry.expire = queue_expire};
        if (!create_sets(&config->arena, queue))
            return WEIR_NO_MEMORY;
        table_insert(&queues->names, &queue->node, hub_hash(hub, span_of(queue->config->name)));
    }
    for (size_t i = 0; i < config->bridges.count; i++) {
        const struct config_bridge *bridge = &config->bridges.items[i];
        if (bridge->queue != SIZE_MAX)
            queues->items[bridge->queue].sets[bridge->application_set].is_bridged = true;
    }
    return WEIR_OK;
}

weir_status queues_open(struct queues *queues, struct hub *hub, weir_fault *fault)
{
    for (struct group *set = NULL; (set = next_set(queues, set)) != NULL;) {
        span name = stored_name(set);
        set->backlog = backlog_open(hub->store, backlog_id_of_name(name), name, true);
        if (!set->backlog)
            return WEIR_NO_MEMORY;
        if (!span_is(name, set->backlog->name))
            return fault_set(fault, WEIR_INVALID,
                             "queues %s and %.*s have the same id in the store; rename one",
                             set->backlog->name, SPAN_ARG(name));
    }
    return WEIR_OK;
}

static void hand_over(struct hub *hub, struct group *old, bool has_acl)
{
    struct group *set = queue_find_set(hub, stored_name(old), &(weir_fault){0});
    old->backlog->owner = NULL;
    if (!set && old->backlog->count > 0)
        log_warning(&hub->loop,
                    "queue %s is no longer in the configuration; its %llu messages are kept",
                    old->backlog->name, (unsigned long long)old->backlog->count);
    LIST_EACH (node, &old->members) {
        struct subscription *consumer = OWNER_OF(node, struct subscription, interest.ring);
        if (!set || set->is_bridged) {
            log_warning(&hub->loop, "client %.*s can no longer consume %.*s",
                        SPAN_ARG(consumer->session->identity.client_id), SPAN_ARG(old->name));
            subscription_remove(hub, consumer);
            continue;
        }
        consumer->group = set;
        list_append(&set->members, node);
        if (has_acl) /* it may now get what it was denied */
            consumer->details->cursor = (struct cursor){0};
    }
}

void queues_adopt(struct queues *queues, struct hub *hub, struct queues *old)
{
    hub->queues = queues->items;
    hub->queue_names = queues->names;
    if (!old)
        return;
    queues_stop(old, hub);
    for (struct group *set = NULL; (set = next_set(old, set)) != NULL;)
        hand_over(hub, set, old->has_acl);
}

static void share_disk(struct hub *hub)
{
    uint64_t capacity_bytes = store_capacity_bytes(hub->store);
    uint64_t taken_bytes =
        MIN(queue_sessions_limit_bytes(hub), capacity_bytes / 2) + capacity_bytes / SLACK_DIVISOR;
    uint64_t sharers = 0;
    for (size_t i = 0; i < hub->config.queues.count; i++) {
        struct queue *queue = &hub->queues[i];
        queue->max_bytes = MIN(queue->config->max_size_bytes, UINT64_MAX / 1024);
        if (queue->max_bytes == 0 && queue->config->intake.filter.size == 0)
            queue->max_bytes = capacity_bytes / DEAD_LETTER_DIVISOR;
        taken_bytes += MIN(queue->max_bytes, capacity_bytes);
        sharers += queue->max_bytes == 0;
    }
    /* Stated sizes may promise more than there is; the others still get something. */
    uint64_t left_bytes =
        MAX(capacity_bytes - MIN(capacity_bytes, taken_bytes), capacity_bytes / SLACK_DIVISOR);
    for (size_t i = 0; sharers > 0 && i < hub->config.queues.count; i++) {
        if (hub->queues[i].max_bytes == 0)
            hub->queues[i].max_bytes = left_bytes / sharers;
    }
}

void queues_start(struct queues *queues, struct hub *hub)
{
    share_disk(hub);
    for (struct group *set = NULL; (set = next_set(queues, set)) != NULL;) {
        set->backlog->owner = set;
        loop_yield(&hub->loop, &set->pump);
        loop_after(&hub->loop, &set->queue->expiry, 0);
        if (set->backlog->count > 0)
            log_info(&hub->loop, "queue %s holds %llu messages", set->backlog->name,
                     (unsigned long long)set->backlog->count);
    }
}

void queues_stop(struct queues *queues, struct hub *hub)
{
    for (struct group *set = NULL; (set = next_set(queues, set)) != NULL;) {
        loop_cancel(&hub->loop, &set->queue->expiry);
        task_cancel(&set->pump);
    }
}

void queues_release(struct queues *queues)
{
    table_release(&queues->names);
}
