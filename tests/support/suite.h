/* What every CUnit program shares. Give a program test names as arguments to run only those. */
#ifndef SUPPORT_SUITE_H
#define SUPPORT_SUITE_H

#include <CUnit/CUnit.h>

#include "base/heap.h"

struct test {
    const char *name;
    void (*run)(void);
};

// clang-format off
#define TEST(function) {#function, function}
// clang-format on

#define SUITE(...)                                                                                 \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct test tests[] = {__VA_ARGS__};                                          \
        return suite_run(tests, COUNT_OF(tests), argc, argv);                                      \
    }

/* Ends the test unless the condition holds, in a way that static analysis can follow. */
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)CU_assertImplementation(CU_TRUE, __LINE__, "", __FILE__, "", CU_FALSE)    \
                 : suite_fail(#condition, __FILE__, __LINE__))

/* These report both values when they differ. */
#define CHECK_NUMBER(actual, expected)                                                             \
    suite_check_number((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK_TEXT(actual_span, expected)                                                          \
    suite_check_text(actual_span, expected, #actual_span, __FILE__, __LINE__)
#define CHECK_CONTAINS(text, part) suite_check_contains(text, part, __FILE__, __LINE__)

int suite_run(const struct test *, size_t count, int argc, char **argv);
_Noreturn void suite_fail(const char *condition, const char *file, unsigned line);
void suite_check_number(int64_t actual, int64_t expected, const char *name, const char *file,
                        unsigned line);
void suite_check_text(span actual, const char *expected, const char *name, const char *file,
                      unsigned line);
void suite_check_contains(const char *text, const char *part, const char *file, unsigned line);

/* A heap with no reserve. Closing it checks that everything was freed. */
struct heap *suite_heap_open(size_t size_bytes);
void suite_heap_close(struct heap *);

/* A seeded generator: a number below `bound`. Any value of `state` is a good seed. */
uint64_t suite_random(uint64_t *state, uint64_t bound);

#endif
