#include <stdalign.h>
#include <stdlib.h>

#include "base/arena.h"
#include "support/suite.h"

enum {
    REGION_BYTES = 1 << 20,
    SLOTS = 600,
    OVERHEAD_MAX_BYTES = 48
};

struct slot {
    char *bytes;
    size_t size;
    char mark;
};

static bool is_intact(const struct slot *slot, size_t size)
{
    return size == 0 ||
           (slot->bytes[0] == slot->mark && memcmp(slot->bytes, slot->bytes + 1, size - 1) == 0);
}

/* Marks every byte, so that an overlap shows in one of the two blocks. */
static void occupy(struct slot *slot, char *bytes, size_t size, uint64_t *seed)
{
    REQUIRE((uintptr_t)bytes % alignof(max_align_t) == 0);
    *slot = (struct slot){bytes, size, (char)suite_random(seed, 256)};
    memset(bytes, slot->mark, size);
}

static size_t random_size(uint64_t *seed)
{
    return (size_t)suite_random(seed, 2U << suite_random(seed, 16));
}

static void churn(struct heap *heap, struct slot *slot, uint64_t *seed)
{
    REQUIRE(is_intact(slot, slot->size));
    if (slot->bytes && suite_random(seed, 4)) {
        heap_free(heap, slot->bytes);
        *slot = (struct slot){0};
        return;
    }
    size_t size = random_size(seed);
    enum heap_use use = (enum heap_use)suite_random(seed, HEAP_USE_COUNT);
    char *bytes = heap_resize(heap, use, slot->bytes, size);
    if (!bytes)
        return;
    REQUIRE(bytes > (char *)heap && bytes + size <= (char *)heap + REGION_BYTES);
    slot->bytes = bytes;
    REQUIRE(is_intact(slot, MIN(size, slot->size)));
    occupy(slot, bytes, size, seed);
}

static void long_churn_loses_nothing(void)
{
    struct heap *heap = suite_heap_open(REGION_BYTES);
    const size_t room_bytes = heap_room_bytes(heap);
    struct slot slots[SLOTS] = {0};
    uint64_t seed = 1;
    size_t failures = 0;
    for (int round = 0; round < 200000; round++) {
        churn(heap, &slots[suite_random(&seed, SLOTS)], &seed);
        size_t used_bytes = 0;
        failures = 0;
        for (int use = 0; use < HEAP_USE_COUNT; use++) {
            used_bytes += heap_usage(heap, (enum heap_use)use).used_bytes;
            failures += heap_usage(heap, (enum heap_use)use).failures;
        }
        REQUIRE(used_bytes + heap_room_bytes(heap) == room_bytes);
    }
    CU_ASSERT(failures > 0);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        heap_free(heap, slot->bytes);
    void *all = heap_alloc(heap, HEAP_STORE, room_bytes - 8);
    CU_ASSERT_PTR_NOT_NULL(all);
    heap_free(heap, all);
    suite_heap_close(heap);
}

static void neighbours_merge_in_any_order(void)
{
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    struct heap *heap = suite_heap_open(REGION_BYTES);
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        void *blocks[4];
        for (int j = 0; j < 4; j++)
            blocks[j] = heap_alloc(heap, HEAP_STORE, 1000);
        for (int j = 0; j < 3; j++)
            heap_free(heap, blocks[orders[i][j]]);
        void *merged = heap_alloc(heap, HEAP_STORE, 3000);
        CU_ASSERT_PTR_EQUAL(merged, blocks[0]);
        heap_free(heap, merged);
        heap_free(heap, blocks[3]);
    }
    suite_heap_close(heap);
}

static void only_urgent_work_has_the_reserve(void)
{
    char *region = malloc(65536);
    CU_ASSERT_PTR_NULL(heap_create(region, 100, 0));
    struct heap *heap = heap_create(region + 3, 65000, 20000);
    REQUIRE(heap);
    while (heap_alloc(heap, HEAP_INPUT, 100))
        ;
    CU_ASSERT(heap_room_bytes(heap) <= 100);
    size_t urgent_bytes = 0;
    for (void *block; (block = heap_alloc_urgent(heap, HEAP_OUTPUT, 1000)); urgent_bytes += 1000)
        REQUIRE((uintptr_t)block % alignof(max_align_t) == 0);
    CHECK_NUMBER(urgent_bytes, 19000);
    free(region);
}

static void counters_follow_each_use(void)
{
    struct heap *heap = suite_heap_open(REGION_BYTES);
    heap_free(heap, memset(heap_alloc(heap, HEAP_INPUT, 5000), 1, 5000));
    struct slot slot = {.bytes = heap_alloc_zeroed(heap, HEAP_INPUT, 100)};
    CU_ASSERT(is_intact(&slot, 100));
    CU_ASSERT_PTR_NULL(heap_alloc(heap, HEAP_OUTPUT, SIZE_MAX));
    CU_ASSERT_PTR_NULL(heap_alloc_urgent(heap, HEAP_OUTPUT, REGION_BYTES));
    struct heap_usage usage = heap_usage(heap, HEAP_INPUT);
    CU_ASSERT(usage.used_bytes >= 100 && usage.used_bytes <= 100 + OVERHEAD_MAX_BYTES);
    CU_ASSERT(usage.peak_bytes >= 5000 && usage.peak_bytes <= 5000 + OVERHEAD_MAX_BYTES);
    CHECK_NUMBER(usage.failures, 0);
    CHECK_NUMBER(heap_usage(heap, HEAP_OUTPUT).failures, 2);
    heap_free(heap, slot.bytes);
    suite_heap_close(heap);
}

static void an_arena_keeps_one_small_block(void)
{
    struct arena arena = {.heap = suite_heap_open(REGION_BYTES), .use = HEAP_ROUTE};
    uint64_t seed = 2;
    for (int round = 0; round < 1000; round++) {
        struct slot slots[12];
        for (size_t i = 0; i < COUNT_OF(slots); i++) {
            size_t size = random_size(&seed);
            occupy(&slots[i], arena_alloc(&arena, size), size, &seed);
        }
        for (size_t i = 0; i < COUNT_OF(slots); i++)
            REQUIRE(is_intact(&slots[i], slots[i].size));
        arena_reset(&arena);
        REQUIRE(heap_usage(arena.heap, HEAP_ROUTE).used_bytes <= 4096);
    }
    CHECK_TEXT(span_of(arena_copy(&arena, (span){"abcd", 3})), "abc");
    CU_ASSERT_PTR_NULL(arena_alloc(&arena, SIZE_MAX));
    CU_ASSERT_PTR_NULL(arena_alloc(&arena, REGION_BYTES));
    arena_release(&arena);
    suite_heap_close(arena.heap);
}

SUITE(TEST(long_churn_loses_nothing), TEST(neighbours_merge_in_any_order),
      TEST(only_urgent_work_has_the_reserve), TEST(counters_follow_each_use),
      TEST(an_arena_keeps_one_small_block))
