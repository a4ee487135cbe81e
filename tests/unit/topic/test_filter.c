#include "reference.h"
#include "support/suite.h"
#include "topic/filter.h"
#include "topic/syntax.h"

/* Puts each capture in its wildcard's place. */
static struct path rebuild(const char *filter, const struct captures *captures)
{
    struct path name = {""};
    char *end = name.text;
    for (const span *part = captures->parts; *filter; filter++) {
        if (!strchr("+#\xFF", *filter))
            *end++ = *filter;
        else if (part->data)
            end = span_copy(end, *part++);
        else
            *--end = '\0';
    }
    return name;
}

static void matches_as_the_reference_does(void)
{
    uint64_t seed = 1;
    int matches = 0;
    for (int round = 0; round < 100000; round++) {
        struct path filter = random_filter(&seed, 5);
        struct path name = random_name(&seed, 7);
        struct captures captures;
        bool is_match = filter_matches(span_of(filter.text), span_of(name.text), &captures);
        REQUIRE(is_match == reference_matches(filter.text, name.text));
        if (!is_match)
            continue;
        matches++;
        REQUIRE(captures.count == filter_wildcard_count(span_of(filter.text)));
        CHECK_TEXT(span_of(rebuild(filter.text, &captures).text), name.text);
    }
    CU_ASSERT(matches > 3000);
}

static void captures_are_shortest_first_and_nine_at_most(void)
{
    struct captures captures;
    REQUIRE(filter_matches(span_of(path_of("~/b/~/c/#").text), SPAN("a/a/b/b/b/c"), &captures));
    CHECK_TEXT(captures.parts[0], "a/a");
    CHECK_TEXT(captures.parts[1], "b/b");
    CU_ASSERT_PTR_NULL(captures.parts[2].data);
    REQUIRE(filter_matches(SPAN("+/+/+/+/+/+/+/+/+/+/#"), SPAN("1/2/3/4/5/6/7/8/9/10"), &captures));
    CHECK_NUMBER(captures.count, CAPTURES_MAX);
    CHECK_TEXT(captures.parts[8], "9");
}

/* Name `number` of all those with up to five levels, over the filters' literals and one more. */
static struct path nth_name(unsigned number)
{
    static const char *const levels[] = {"a", "b", "$s", "", "abcdefghi", "z"};
    struct path name = {""};
    for (char *end = name.text; number; number = (number - 1) / 6)
        end = stpcpy(stpcpy(end, levels[(number - 1) % 6]), number > 6 ? "/" : "");
    return name;
}

static void check_pair(const char *a, const char *b)
{
    bool overlaps = filter_overlaps(span_of(a), span_of(b));
    bool has_some = strchr(a, TOPIC_SOME_LEVELS) || strchr(b, TOPIC_SOME_LEVELS);
    struct path narrow = {""};
    if (overlaps)
        narrow.text[filter_narrow(span_of(a), span_of(b), narrow.text).size] = '\0';
    bool has_common = false;
    bool has_uncovered = false;
    for (unsigned number = 1; number <= 6 + 36 + 216 + 1296 + 7776; number++) {
        struct path name = nth_name(number);
        bool in_a = reference_matches(a, name.text);
        bool in_b = reference_matches(b, name.text);
        has_common |= in_a && in_b;
        has_uncovered |= in_b && !in_a;
        if (overlaps && (!has_some || (in_a && in_b)) &&
            reference_matches(narrow.text, name.text) != (in_a && in_b))
            suite_fail(narrow.text, __FILE__, __LINE__);
    }
    REQUIRE(overlaps == has_common);
    bool covers = filter_covers(span_of(a), span_of(b));
    REQUIRE(has_some ? !(covers && has_uncovered) : covers == !has_uncovered);
}

static void overlap_cover_and_narrowing_agree_with_every_name(void)
{
    uint64_t seed = 2;
    for (int round = 0; round < 500; round++) {
        struct path a = random_filter(&seed, 3);
        check_pair(a.text, random_filter(&seed, 3).text);
    }
    check_pair("+/#", "#");
    check_pair("a/+/#", "a/#");
    check_pair("#", "$s/#");
    check_pair(path_of("a/~/b").text, path_of("~/a/b").text);
    CU_ASSERT(filter_covers(SPAN("a/+/#"), span_of(path_of("a/~/b").text)));
}

static void a_list_matches_if_any_member_does(void)
{
    const span filters[] = {SPAN("a/+"), SPAN("b/#")};
    CU_ASSERT(filter_list_matches((struct filter_list){filters, 2}, SPAN("b")));
    CU_ASSERT(!filter_list_matches((struct filter_list){filters, 2}, SPAN("a")));
    CU_ASSERT(!filter_list_matches((struct filter_list){0}, SPAN("a")));
}

SUITE(TEST(matches_as_the_reference_does), TEST(captures_are_shortest_first_and_nine_at_most),
      TEST(overlap_cover_and_narrowing_agree_with_every_name),
      TEST(a_list_matches_if_any_member_does))
