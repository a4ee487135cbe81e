#include "transform/history.h"

#include "base/hash.h"

struct entry {
    struct table_node node;
    struct list use;
    struct passage passage;
    size_t topic_size;
    char topic[];
};

enum {
    OVERHEAD_BYTES = 40 /* at most: the heap's header and rounding, and two buckets */
};

static size_t cost_of(size_t topic_size)
{
    return sizeof(struct entry) + topic_size + OVERHEAD_BYTES;
}

bool history_init(struct history *history, const struct loop *loop, size_t limit_bytes)
{
    *history = (struct history){.hash_seed = loop->hash_seed, .limit_bytes = limit_bytes};
    list_init(&history->by_use);
    return table_init(&history->table, loop->heap, HEAP_ROUTE);
}

static void forget_oldest(struct history *history)
{
    struct entry *entry = OWNER_OF(history->by_use.next, struct entry, use);
    history->used_bytes -= cost_of(entry->topic_size);
    list_remove(&entry->use);
    table_remove(&history->table, &entry->node);
    heap_free(history->table.heap, entry);
}

void history_release(struct history *history)
{
    while (history->used_bytes)
        forget_oldest(history);
    table_release(&history->table);
}

struct passage *history_find(struct history *history, span topic)
{
    uint32_t hash = (uint32_t)hash_bytes(topic, history->hash_seed);
    for (struct table_node *node = table_bucket(&history->table, hash); node; node = node->next) {
        struct entry *entry = OWNER_OF(node, struct entry, node);
        if (node->hash == hash && span_equal((span){entry->topic, entry->topic_size}, topic)) {
            list_append(&history->by_use, &entry->use);
            return &entry->passage;
        }
    }
    return NULL;
}

void history_record(struct history *history, span topic, struct passage passage)
{
    struct passage *known = history_find(history, topic);
    if (known)
        *known = passage;
    size_t cost_bytes = cost_of(topic.size);
    if (known || cost_bytes > history->limit_bytes)
        return;
    while (history->used_bytes + cost_bytes > history->limit_bytes)
        forget_oldest(history);
    struct entry *entry = heap_alloc(history->table.heap, HEAP_ROUTE, sizeof *entry + topic.size);
    if (!entry)
        return;
    *entry = (struct entry){.passage = passage, .topic_size = topic.size};
    span_copy(entry->topic, topic);
    history->used_bytes += cost_bytes;
    list_append(&history->by_use, &entry->use);
    table_insert(&history->table, &entry->node, (uint32_t)hash_bytes(topic, history->hash_seed));
}
