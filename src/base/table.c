#include "base/table.h"

enum {
    BUCKETS_FIRST = 16
};

static bool rebuild(struct table *table, uint32_t bucket_count)
{
    struct table_node **buckets =
        heap_alloc_zeroed(table->heap, table->use, bucket_count * sizeof(struct table_node *));
    if (!buckets)
        return false;
    for (uint32_t i = 0; table->buckets && i <= table->mask; i++) {
        for (struct table_node *node = table->buckets[i], *next; node; node = next) {
            next = node->next;
            node->next = buckets[node->hash & (bucket_count - 1)];
            buckets[node->hash & (bucket_count - 1)] = node;
        }
    }
    heap_free(table->heap, table->buckets);
    table->buckets = buckets;
    table->mask = bucket_count - 1;
    return true;
}

bool table_init(struct table *table, struct heap *heap, enum heap_use use)
{
    *table = (struct table){.heap = heap, .use = use};
    return rebuild(table, BUCKETS_FIRST);
}

void table_release(struct table *table)
{
    heap_free(table->heap, table->buckets);
    table->buckets = NULL;
}

void table_insert(struct table *table, struct table_node *node, uint32_t hash)
{
    if (table->count > table->mask)
        rebuild(table, (table->mask + 1) * 2);
    node->hash = hash;
    node->next = table->buckets[hash & table->mask];
    table->buckets[hash & table->mask] = node;
    table->count++;
}

void table_remove(struct table *table, struct table_node *node)
{
    struct table_node **link = &table->buckets[node->hash & table->mask];
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    table->count--;
}

struct table_node *table_next(const struct table *table, const struct table_node *node)
{
    if (node && node->next)
        return node->next;
    for (uint32_t i = node ? (node->hash & table->mask) + 1 : 0; i <= table->mask; i++) {
        if (table->buckets[i])
            return table->buckets[i];
    }
    return NULL;
}
