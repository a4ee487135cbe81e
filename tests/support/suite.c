#include "support/suite.h"

#include <CUnit/Basic.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

static bool is_chosen(const char *name, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], name) == 0)
            return true;
    }
    return argc == 1;
}

int suite_run(const struct test *tests, size_t count, int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (CU_initialize_registry() != CUE_SUCCESS)
        return EXIT_FAILURE;
    CU_pSuite suite = CU_add_suite(argv[0], NULL, NULL);
    for (size_t i = 0; i < count; i++) {
        if (is_chosen(tests[i].name, argc, argv))
            CU_add_test(suite, tests[i].name, tests[i].run);
    }
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    bool passed = CU_get_number_of_asserts() > 0 && CU_get_number_of_failure_records() == 0;
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

void suite_fail(const char *condition, const char *file, unsigned line)
{
    CU_assertImplementation(CU_FALSE, line, condition, file, "", CU_TRUE);
    abort();
}

void suite_check_number(int64_t actual, int64_t expected, const char *name, const char *file,
                        unsigned line)
{
    char report[256] = "";
    if (actual != expected)
        snprintf(report, sizeof report, "%s is %" PRId64 ", not %" PRId64, name, actual, expected);
    CU_assertImplementation(actual == expected, line, report, file, "", CU_FALSE);
}

void suite_check_text(span actual, const char *expected, const char *name, const char *file,
                      unsigned line)
{
    char report[1024];
    snprintf(report, sizeof report, "%s is \"%.*s\", not \"%s\"", name, SPAN_ARG(actual), expected);
    CU_assertImplementation(span_equal(actual, span_of(expected)), line, report, file, "",
                            CU_FALSE);
}

void suite_check_contains(const char *text, const char *part, const char *file, unsigned line)
{
    char report[4096];
    snprintf(report, sizeof report, "\"%s\" is not in \"%s\"", part, text);
    CU_assertImplementation(strstr(text, part) != NULL, line, report, file, "", CU_FALSE);
}

struct heap *suite_heap_open(size_t size_bytes)
{
    void *region = aligned_alloc(64, (size_bytes + 63) / 64 * 64);
    struct heap *heap = region ? heap_create(region, size_bytes, 0) : NULL;
    if (heap != region || !heap)
        abort();
    return heap;
}

void suite_heap_close(struct heap *heap)
{
    for (int use = 0; use < HEAP_USE_COUNT; use++) {
        suite_check_number((int64_t)heap_usage(heap, (enum heap_use)use).used_bytes, 0,
                           heap_use_label((enum heap_use)use), __FILE__, __LINE__);
    }
    free(heap);
}

uint64_t suite_random(uint64_t *state, uint64_t bound)
{
    *state = hash_bytes(SPAN("weir"), *state);
    return *state % bound;
}
