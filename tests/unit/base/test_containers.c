#include "base/chain.h"
#include "base/list.h"
#include "base/sorted.h"
#include "base/table.h"
#include "base/timer.h"
#include "support/suite.h"

enum {
    MEMBERS = 300,
    ROUNDS = 30000
};

static void the_earliest_timer_is_always_first(void)
{
    struct timer members[MEMBERS] = {0};
    uint64_t due_ms[MEMBERS] = {0};
    struct timers timers = {0};
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t choice = suite_random(&seed, 5);
        size_t i = choice == 0 && timers.earliest ? (size_t)(timers.earliest - members)
                                                  : (size_t)suite_random(&seed, MEMBERS);
        due_ms[i] = choice < 2 ? 0 : 1 + suite_random(&seed, 500);
        if (due_ms[i])
            timers_set(&timers, &members[i], due_ms[i]);
        else
            timers_cancel(&timers, &members[i]);
        REQUIRE(timer_is_armed(&members[i]) == (due_ms[i] != 0));
        uint64_t earliest_ms = UINT64_MAX;
        for (size_t j = 0; j < MEMBERS; j++)
            earliest_ms = due_ms[j] ? MIN(earliest_ms, due_ms[j]) : earliest_ms;
        REQUIRE((timers.earliest ? timers.earliest->due_ms : UINT64_MAX) == earliest_ms);
    }
    timers_set(&timers, members, 0);
    CU_ASSERT(timer_is_armed(members));
}

static bool table_holds(const struct table *table, const struct table_node *node, uint32_t hash)
{
    const struct table_node *at = table_bucket(table, hash);
    while (at && at != node)
        at = at->next;
    return at != NULL;
}

static void churn_table(size_t heap_bytes)
{
    struct heap *heap = suite_heap_open(heap_bytes);
    struct table table;
    REQUIRE(table_init(&table, heap, HEAP_TOPIC));
    struct table_node members[MEMBERS];
    bool is_present[MEMBERS] = {0};
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t i = (uint32_t)suite_random(&seed, MEMBERS);
        uint32_t hash = i / 2 * 2654435761U;
        REQUIRE(table_holds(&table, &members[i], hash) == is_present[i]);
        if (is_present[i])
            table_remove(&table, &members[i]);
        else
            table_insert(&table, &members[i], hash);
        is_present[i] = !is_present[i];
    }
    CHECK_NUMBER(table.count <= table.mask + 1, heap_usage(heap, HEAP_TOPIC).failures == 0);
    for (struct table_node *node = table_next(&table, NULL), *next; node; node = next) {
        next = table_next(&table, node);
        REQUIRE(is_present[node - members]);
        is_present[node - members] = false;
        table_remove(&table, node);
    }
    CU_ASSERT(!memchr(is_present, true, sizeof is_present));
    CHECK_NUMBER(table.count, 0);
    table_release(&table);
    suite_heap_close(heap);
}

static void a_table_works_with_or_without_room_to_grow(void)
{
    churn_table(1 << 16);
    churn_table(2700);
}

static void sorted_items_stay_in_order(void)
{
    struct heap *heap = suite_heap_open(1 << 16);
    struct sorted sorted = {0};
    bool is_present[MEMBERS] = {0};
    uint64_t seed = 3;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t i = suite_random(&seed, MEMBERS);
        uint32_t below = 0;
        for (size_t j = 0; j < i; j++)
            below += is_present[j];
        REQUIRE(sorted_lower_bound(&sorted, i << 40) == below);
        REQUIRE(sorted_find(&sorted, i << 40) == (is_present[i] ? &is_present[i] : NULL));
        if (is_present[i])
            sorted_remove(&sorted, heap, i << 40);
        else
            REQUIRE(sorted_insert(&sorted, heap, HEAP_STORE, i << 40, &is_present[i]));
        is_present[i] = !is_present[i];
    }
    while (sorted.count)
        sorted_remove(&sorted, heap, sorted.items[0].key);
    suite_heap_close(heap);
}

/* Byte n of the stream is n modulo 251. */
static void check_chain(const struct chain *chain, size_t start, size_t end)
{
    for (struct chunk *chunk = chain_first(chain); chunk; chunk = chain_next(chain, chunk)) {
        REQUIRE(chunk->start < chunk->end && chunk->end <= chunk->capacity);
        REQUIRE(chunk->bytes[chunk->start] == (char)(start % 251));
        start += chunk->end - chunk->start;
        REQUIRE(chunk->bytes[chunk->end - 1] == (char)((start - 1) % 251));
    }
    REQUIRE(start == end);
}

static void a_chain_is_a_queue_of_bytes(void)
{
    struct heap *heap = suite_heap_open(1 << 16);
    struct chain chain = {0};
    size_t added = 0;
    size_t consumed = 0;
    uint64_t seed = 4;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = 1 + (size_t)suite_random(&seed, 2U << suite_random(&seed, 13));
        if (suite_random(&seed, 2)) {
            size = MIN(size, added - consumed);
            chain_consume(&chain, heap, size);
            consumed += size;
        } else if (chain_has_room(&chain, size) ||
                   chain_grow(&chain, heap, HEAP_OUTPUT, size, false)) {
            for (char *bytes = chain_take(&chain, size); size; size--)
                *bytes++ = (char)(added++ % 251);
        }
        check_chain(&chain, consumed, added);
        REQUIRE(added > consumed || heap_usage(heap, HEAP_OUTPUT).used_bytes == 0);
    }
    chain_release(&chain, heap);
    suite_heap_close(heap);
}

static void list_members_move_between_lists(void)
{
    struct list first;
    struct list second;
    struct list members[4] = {0};
    list_init(&first);
    list_init(&second);
    for (int i = 0; i < 4; i++)
        list_append(&second, &members[i]);
    list_append(&first, &members[2]);
    list_append_all(&first, &second);
    char order[5] = "";
    LIST_EACH (node, &first) {
        order[strlen(order)] = (char)('0' + (node - members));
        list_remove(node);
    }
    CHECK_TEXT(span_of(order), "2013");
    CU_ASSERT(list_is_empty(&first) && list_is_empty(&second) && !list_is_linked(members));
}

SUITE(TEST(the_earliest_timer_is_always_first), TEST(a_table_works_with_or_without_room_to_grow),
      TEST(sorted_items_stay_in_order), TEST(a_chain_is_a_queue_of_bytes),
      TEST(list_members_move_between_lists))
