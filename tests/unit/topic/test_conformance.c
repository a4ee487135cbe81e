#include <cJSON.h>
#include <stdio.h>

#include "support/suite.h"
#include "topic/filter.h"
#include "topic/syntax.h"
#include "topic/tree.h"

static void count_visit(void *context, void *value)
{
    (void)value;
    ++*(int *)context;
}

static struct tree *tree_of(struct heap *heap, span path)
{
    struct tree *tree = tree_create(heap, HEAP_TOPIC, 1);
    tree_set_value(tree, tree_insert(tree, path), tree);
    return tree;
}

static bool all_agree(struct heap *heap, span filter, span name, bool expected)
{
    int visits = 0;
    struct tree *filters = tree_of(heap, filter);
    tree_match(filters, name, count_visit, &visits);
    tree_destroy(filters);

    struct tree *names = tree_of(heap, name);
    struct tree_walk walk = {.filter = filter};
    bool is_met = tree_walk_next(names, &walk, &(size_t){SIZE_MAX}) != NULL;
    tree_walk_end(names, &walk);
    tree_destroy(names);
    return visits == expected && is_met == expected &&
           filter_matches(filter, name, NULL) == expected;
}

static void every_activemq_row_passes(void)
{
    struct heap *heap = suite_heap_open(1 << 16);
    struct syntax syntax = syntax_of(SYNTAX_ACTIVEMQ);
    FILE *file = fopen("wildcards.jsonl", "r");
    REQUIRE(file);
    int rows = 0;
    for (char line[512]; fgets(line, sizeof line, file); rows++) {
        cJSON *row = cJSON_Parse(line);
        span filter = span_of(cJSON_GetStringValue(cJSON_GetObjectItem(row, "filter")));
        span name = span_of(cJSON_GetStringValue(cJSON_GetObjectItem(row, "destination")));
        char canonical_filter[sizeof line];
        char canonical_name[sizeof line];
        size_t size = 0;
        REQUIRE(!syntax_read_filter(&syntax, filter, canonical_filter, &size));
        REQUIRE(!syntax_check_name(&syntax, name));
        syntax_swap(&syntax, name, canonical_name);
        if (!all_agree(heap, (span){canonical_filter, size}, (span){canonical_name, name.size},
                       cJSON_IsTrue(cJSON_GetObjectItem(row, "match"))))
            suite_fail(line, __FILE__, __LINE__);
        cJSON_Delete(row);
    }
    CHECK_NUMBER(rows, 600);
    fclose(file);
    suite_heap_close(heap);
}

SUITE(TEST(every_activemq_row_passes))
