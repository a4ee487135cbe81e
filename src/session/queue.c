#include "session/queue.h"

#include <stdio.h>

#include "base/fault.h"
#include "base/hash.h"

#define PREFIX "$queue/"

enum {
    SESSIONS_DIVISOR = 4,     /* of the disk, by default */
    DEAD_LETTER_DIVISOR = 32, /* likewise, for a queue that only they enter */
    SLACK_DIVISOR = 16,       /* left for entries, and for space not yet reclaimed */
    WARNING_PERCENT = 75,
    CALM_PERCENT = 50,
    TRIM_STEPS = 16 * PUMP_STEPS,
};

static span name_of(const struct queue *queue)
{
    return span_of(queue->config->name);
}

static uint32_t hash_of(const struct hub *hub, span name)
{
    return (uint32_t)hash_bytes(name, hub->loop.hash_seed);
}

/* Expiry and trimming ------------------------------------------------------------------------- */

static void expect_expiry(struct hub *hub, struct queue *queue, const struct message *message)
{
    uint64_t life_ms = queue->config->expiry_ms ? queue->config->expiry_ms : UINT64_MAX;
    if (message->expires)
        life_ms = MIN(life_ms, message->expiry_s * UINT64_C(1000));
    if (life_ms == UINT64_MAX)
        return;
    uint64_t now_ms = store_now_ms(hub->store);
    /* A little late, so that a stream of them expires in batches. */
    uint64_t delay_ms = MAX(message->arrived_ms + life_ms, now_ms) - now_ms + PUMP_RETRY_MS;
    if (!timer_is_armed(&queue->expiry) || queue->expiry.due_ms > hub->loop.now_ms + delay_ms)
        loop_after(&hub->loop, &queue->expiry, delay_ms);
}

/* Only from the front; one that expires behind a live message goes when a consumer reaches it. */
static void expire(struct hub *hub, struct queue *queue)
{
    for (struct group *set = queue->sets; set < queue->sets + queue->set_count; set++) {
        size_t steps = PUMP_STEPS;
        struct stored oldest;
        weir_status status;
        while ((status = backlog_oldest(set->backlog, &steps, &oldest)) == WEIR_OK &&
               hub_has_expired(hub, &oldest.message, queue->config->expiry_ms) &&
               backlog_finish(set->backlog, oldest.ordinal, oldest.cost_bytes))
            hub_drop(hub, COUNTER_DROPPED_EXPIRED, 1, "queue", name_of(queue));
        if (status == WEIR_OK)
            expect_expiry(hub, queue, &oldest.message);
        else if (status != WEIR_CLOSED)
            loop_after(&hub->loop, &queue->expiry, status == WEIR_AGAIN ? 1 : PUMP_RETRY_MS);
    }
}

static void expiry_is_due(struct loop *loop, struct timer *timer)
{
    expire(hub_of(loop), OWNER_OF(timer, struct queue, expiry));
}

/* Drops from the front until the backlog is down to these. Returns how many went. */
static uint64_t drop_oldest(struct backlog *backlog, uint64_t count, uint64_t bytes)
{
    uint64_t dropped = 0;
    size_t steps = TRIM_STEPS;
    struct stored oldest;
    while ((backlog->count > count || backlog->bytes > bytes) &&
           backlog_oldest(backlog, &steps, &oldest) == WEIR_OK &&
           backlog_finish(backlog, oldest.ordinal, oldest.cost_bytes))
        dropped++;
    return dropped;
}

static uint64_t max_count(const struct queue *queue)
{
    return queue->config->max_messages ? queue->config->max_messages : UINT64_MAX / 100;
}

void queue_trim(struct hub *hub, struct queue *queue, uint64_t extra_bytes)
{
    if (!queue->config->drops_oldest)
        return;
    for (size_t i = 0; i < queue->set_count; i++) {
        struct backlog *backlog = queue->sets[i].backlog;
        uint64_t bytes = MIN(backlog->bytes, queue->max_bytes);
        if (store_is_starved(hub->store) && bytes > 2 * extra_bytes)
            bytes -= extra_bytes;
        hub_drop(hub, COUNTER_DROPPED_QUEUE_FULL, drop_oldest(backlog, max_count(queue), bytes),
                 "queue", name_of(queue));
    }
}

static uint64_t sessions_limit_bytes(const struct hub *hub)
{
    uint64_t limit_bytes = hub->config.max_session_backlog_bytes;
    return limit_bytes ? limit_bytes : store_max_bytes(hub->store) / SESSIONS_DIVISOR;
}

void queue_trim_sessions(struct hub *hub, uint64_t added_bytes)
{
    /* A message for many sessions counts once for each but is stored once, so the disk is asked
     * too; and as that answers late, no more goes than twice what came. */
    uint64_t limit_bytes = sessions_limit_bytes(hub);
    uint64_t total_bytes = backlog_total_bytes(hub->store, false);
    if (total_bytes <= limit_bytes ||
        store_used_bytes(hub->store) <= limit_bytes + backlog_total_bytes(hub->store, true))
        return;
    uint64_t goal_bytes = MAX(limit_bytes, total_bytes - MIN(total_bytes, 2 * added_bytes));
    for (uint64_t dropped = 1; dropped > 0 && total_bytes > goal_bytes;) {
        struct backlog *largest = backlog_largest(hub->store);
        /* At least a small part of it, so that the search is not made for every message. */
        uint64_t cut_bytes =
            MAX(MIN(total_bytes - goal_bytes, largest->bytes / 16 + 1), largest->bytes / 1024);
        dropped = drop_oldest(largest, UINT64_MAX, largest->bytes - MIN(largest->bytes, cut_bytes));
        const struct session *session = sorted_find(&hub->kept_sessions, largest->id);
        hub_drop(hub, COUNTER_DROPPED_BACKLOG_FULL, dropped, "client", session->identity.client_id);
        total_bytes = backlog_total_bytes(hub->store, false);
    }
}

/* Admission ----------------------------------------------------------------------------------- */

/* Whether any set, with what is planned, would be more than this full. */
static bool is_over(const struct queue *queue, unsigned percent)
{
    for (size_t i = 0; i < queue->set_count; i++) {
        const struct backlog *backlog = queue->sets[i].backlog;
        if ((backlog->count + queue->planned_count) * 100 > max_count(queue) * percent ||
            (backlog->bytes + queue->planned_bytes) * 100 > queue->max_bytes * percent)
            return true;
    }
    return false;
}

bool queue_has_room(struct hub *hub, struct queue *queue)
{
    if (!is_over(queue, 100))
        return true;
    expire(hub, queue);
    return queue->config->drops_oldest ? queue->planned_bytes <= queue->max_bytes
                                       : !is_over(queue, 100);
}

void queue_received(struct hub *hub, struct queue *queue, const struct message *message)
{
    expect_expiry(hub, queue, message);
    for (size_t i = 0; i < queue->set_count; i++) {
        if (!list_is_empty(&queue->sets[i].members))
            loop_defer(&hub->loop, &queue->sets[i].pump);
    }
    bool was_nearly_full = queue->is_nearly_full;
    queue->is_nearly_full = is_over(queue, was_nearly_full ? CALM_PERCENT : WARNING_PERCENT);
    if (queue->is_nearly_full && !was_nearly_full)
        log_warning(&hub->loop, "queue %s is %d%% full; when it is full, %s", queue->config->name,
                    WARNING_PERCENT,
                    queue->config->drops_oldest ? "its oldest messages are dropped"
                                                : "publishes to it are refused");
}

bool queue_mark_dead_letter(struct message *message, const char *cause, struct arena *arena)
{
    return message_set_property(message, SPAN("weir-dead-letter"), &(span){cause, strlen(cause)},
                                arena);
}

weir_status queue_dead_letter(struct hub *hub, const struct message *message, const char *cause)
{
    if (hub->config.dead_letter_queue == SIZE_MAX)
        return WEIR_NOT_FOUND;
    struct queue *queue = &hub->queues[hub->config.dead_letter_queue];
    struct arena arena = {.heap = hub->loop.heap, .use = HEAP_ROUTE};
    struct message copy = *message;
    struct target *targets = arena_alloc(&arena, queue->set_count * sizeof *targets);
    weir_status status = WEIR_NO_MEMORY;
    /* Its bytes may be the store's, so nothing is read until it has been appended. */
    if (targets && queue_mark_dead_letter(&copy, cause, &arena)) {
        for (size_t i = 0; i < queue->set_count; i++)
            targets[i] = (struct target){.backlog = queue->sets[i].backlog};
        size_t size_bytes =
            backlog_record_bytes(backlog_cost_bytes(&copy), targets, queue->set_count);
        bool is_full = !queue->config->drops_oldest && is_over(queue, 100);
        status = is_full ? WEIR_NO_SPACE : store_admit_urgent(hub->store, size_bytes);
    }
    if (status == WEIR_OK) {
        backlog_append(hub->store, &copy, targets, queue->set_count, true);
        hub->loop.counters[COUNTER_DEAD_LETTERS]++;
        log_warning(&hub->loop, "a message for %.*s is moved to queue %s: %s", SPAN_ARG(copy.topic),
                    queue->config->name, cause);
        queue_received(hub, queue, &copy);
        queue_trim(hub, queue, 0);
    } else {
        log_error(&hub->loop, "a message for %.*s cannot be moved to queue %s: %s",
                  SPAN_ARG(copy.topic), queue->config->name,
                  status == WEIR_NO_SPACE ? "it is full" : weir_status_text(status));
    }
    arena_release(&arena);
    return status;
}

/* Setting up ---------------------------------------------------------------------------------- */

static span stored_name(const struct group *set)
{
    return span_after(set->name, sizeof PREFIX - 1);
}

struct group *queue_find_set(struct hub *hub, span name, weir_fault *fault)
{
    span rest = name;
    span queue_name = span_cut(&rest, '/');
    struct table_node *node = table_bucket(&hub->queue_names, hash_of(hub, queue_name));
    while (node && !span_equal(name_of(OWNER_OF(node, struct queue, node)), queue_name))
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

static bool create_sets(struct hub *hub, struct queue *queue)
{
    const struct config_names *names = &queue->config->application_sets;
    size_t count = MAX(names->count, 1);
    queue->sets = arena_alloc(&hub->config.arena, count * sizeof *queue->sets);
    for (; queue->sets && queue->set_count < count; queue->set_count++) {
        const char *name = names->count ? names->items[queue->set_count] : "";
        size_t size = sizeof PREFIX "/" + name_of(queue).size + strlen(name);
        char *text = arena_alloc(&hub->config.arena, size);
        if (!text)
            return false;
        snprintf(text, size, PREFIX "%s%s%s", queue->config->name, *name ? "/" : "", name);
        struct group *set = &queue->sets[queue->set_count];
        *set = (struct group){.name = span_of(text), .queue = queue, .pump.run = queue_pump};
        list_init(&set->members);
    }
    return queue->sets != NULL;
}

weir_status queues_create(struct hub *hub)
{
    const struct config *config = &hub->config;
    struct queue *queues = arena_alloc(&hub->config.arena, config->queues.count * sizeof *queues);
    if (!queues)
        return WEIR_NO_MEMORY;
    for (size_t i = 0; i < config->queues.count; i++) {
        queues[i] =
            (struct queue){.config = &config->queues.items[i], .expiry.expire = expiry_is_due};
        if (!create_sets(hub, &queues[i]))
            return WEIR_NO_MEMORY;
        table_insert(&hub->queue_names, &queues[i].node, hash_of(hub, name_of(&queues[i])));
    }
    for (size_t i = 0; i < config->bridges.count; i++) {
        const struct config_bridge *bridge = &config->bridges.items[i];
        if (bridge->queue != SIZE_MAX)
            queues[bridge->queue].sets[bridge->application_set].is_bridged = true;
    }
    hub->queues = queues;
    return WEIR_OK;
}

static void share_disk(struct hub *hub)
{
    uint64_t capacity_bytes = store_capacity_bytes(hub->store);
    uint64_t taken_bytes =
        MIN(sessions_limit_bytes(hub), capacity_bytes / 2) + capacity_bytes / SLACK_DIVISOR;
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

weir_status queues_start(struct hub *hub, weir_fault *fault)
{
    for (struct queue *queue = hub->queues; queue < hub->queues + hub->config.queues.count;
         queue++) {
        for (struct group *set = queue->sets; set < queue->sets + queue->set_count; set++) {
            span name = stored_name(set);
            set->backlog = backlog_open(hub->store, backlog_id_of_name(name), name, true);
            if (!set->backlog)
                return WEIR_NO_MEMORY;
            if (!span_equal(span_of(set->backlog->name), name))
                return fault_set(fault, WEIR_INVALID,
                                 "queues %s and %.*s have the same id in the store; rename one",
                                 set->backlog->name, SPAN_ARG(name));
            set->backlog->owner = set;
            if (set->backlog->count > 0)
                log_info(&hub->loop, "queue %.*s holds %llu messages", SPAN_ARG(name),
                         (unsigned long long)set->backlog->count);
        }
        loop_after(&hub->loop, &queue->expiry, 0);
    }
    share_disk(hub);
    return WEIR_OK;
}

void queues_stop(struct hub *hub)
{
    for (size_t i = 0; hub->queues && i < hub->config.queues.count; i++) {
        loop_cancel(&hub->loop, &hub->queues[i].expiry);
        for (size_t j = 0; j < hub->queues[i].set_count; j++)
            task_cancel(&hub->queues[i].sets[j].pump);
    }
}
