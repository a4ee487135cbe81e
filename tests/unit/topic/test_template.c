#include "reference.h"
#include "support/suite.h"
#include "topic/template.h"

static struct arena arena;
static struct syntax syntax;
static weir_fault fault;

static void begin(enum syntax_kind kind)
{
    arena = (struct arena){.heap = suite_heap_open(1 << 20), .use = HEAP_CONFIG};
    syntax = syntax_of(kind);
}

static void end(void)
{
    arena_release(&arena);
    suite_heap_close(arena.heap);
}

static const struct template *topic(const char *text)
{
    const struct template *template = NULL;
    REQUIRE(template_compile_topic(&arena, span_of(text), &syntax, 2, &template, &fault) ==
            WEIR_OK);
    return template;
}

/* For a message that the filter +/# took. Gives the status as text if it is not WEIR_OK. */
static span render(const struct template *template, const char *name, const char *client)
{
    struct captures captures = {0};
    filter_matches(SPAN("+/#"), span_of(name), &captures);
    struct template_values values = {span_of(name), &captures, span_of(client), SPAN("ana"),
                                     1700000000123};
    span result = {0};
    weir_status status = template_render(template, &values, &arena, &result);
    return status == WEIR_OK ? result : span_of(weir_status_text(status));
}

static void topics_are_filled_in(void)
{
    static const char *const rows[][4] = {
        /* template, name, client, result */
        {"plain/name", "a", "c", "plain/name"},
        {"up/{topic}", "a/b", "c", "up/a/b"},
        {"{2}/of/{1}", "a/b/c", "c", "b/c/of/a"},
        {"{username}-{client_id}/{now}", "a", "c", "ana-c/1700000000123"},
        {"{{a}}/{{{1}}}", "b", "c", "{a}/{b}"},
        {"up/{2}", "a", "c", "up"},
        {"up/{2}", "a/", "c", "up/"},
        {"up/{2}/x", "a", "c", "up/x"},
        {"{2}/x", "a", "c", "x"},
        {"up/x{2}", "a", "c", "up/x"},
        {"{2}", "a", "c", "past a limit"},
        {"d/{client_id}", "a", "x/+#*>%$", "d/x%2F%2B%23%2A%3E%25$"},
        {"d/{client_id}", "a", "Zürich", "d/Zürich"},
        {"d/{client_id}", "a", "\xFF", "d/%FF"},
        {"{client_id}/x", "a", "$SYS", "%24SYS/x"},
        {"{2}", "a/$SYS/x", "c", "%24SYS/x"},
        {"{topic}/copy", "$SYS/x", "c", "$SYS/x/copy"},
        {"$own/{client_id}", "a", "c", "$own/c"},
    };
    begin(SYNTAX_MQTT);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK_TEXT(render(topic(rows[i][0]), rows[i][1], rows[i][2]), rows[i][3]);
    CHECK_TEXT(template_filter(topic("a/x{now}y/b/c{1}/d")), "a/+/b/#");
    CHECK_TEXT(template_filter(topic("a/b")), "a/b");
    end();
}

static void the_authors_syntax_is_followed(void)
{
    begin(SYNTAX_ACTIVEMQ);
    CHECK_TEXT(render(topic("up.v1/2.{client_id}.{topic}"), "a/b", "x.y"), "up/v1.2/x.y/a/b");
    syntax.separator = '_';
    CHECK_TEXT(render(topic("up_{client_id}"), "a", "c"), "up/c");

    const struct template *text = NULL;
    REQUIRE(template_compile_text(&arena, SPAN("#/ {topic} {2} {client_id}"), &syntax, 2, &text,
                                  &fault) == WEIR_OK);
    CHECK_TEXT(render(text, "a/b/c_d", "x/+"), "#/ a_b_c/d b_c/d x/+");
    REQUIRE(template_compile_text(&arena, SPAN(""), &syntax, 0, &text, &fault) == WEIR_OK);
    CHECK_TEXT(render(text, "a", "c"), "");
    end();
}

static void bad_templates_name_the_cause(void)
{
    static const char *const rows[][2] = {
        {"", "empty"},           {"a/+/{1}", "wildcard"},     {"a/{3}", "{3} needs"},
        {"a/{0}", "{0} is not"}, {"{user}", "{user} is not"}, {"a/{topic", "'{' has no partner"},
        {"a}", "'}' has no"},    {"$a{1}", "'$' level"},      {"{}", "{} is not"},
    };
    begin(SYNTAX_MQTT);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct template *template = NULL;
        CHECK_NUMBER(
            template_compile_topic(&arena, span_of(rows[i][0]), &syntax, 2, &template, &fault),
            WEIR_INVALID);
        CHECK_CONTAINS(fault.text, rows[i][1]);
    }
    end();
}

static void results_are_limited(void)
{
    static char text[40000];
    begin(SYNTAX_MQTT);
    memset(text, '/', TOPIC_LEVELS_MAX - 1);
    CHECK_NUMBER(render(topic("x{topic}"), text, "c").size, TOPIC_LEVELS_MAX);
    CHECK_TEXT(render(topic("x/{topic}"), text, "c"), "past a limit");
    memset(text, '/', sizeof text - 1);
    CHECK_TEXT(render(topic("{client_id}"), "a", text), "past a limit");
    end();
}

static void every_result_is_a_name_that_the_filter_matches(void)
{
    static const char *const parts[] = {"a",   "/",       "/",           "{1}",
                                        "{2}", "{topic}", "{client_id}", "/$"};
    static const char *const clients[] = {"", "c", "$SYS", "a/b", "+", "#"};
    begin(SYNTAX_MQTT);
    uint64_t seed = 1;
    for (int round = 0; round < 30000; round++) {
        struct path text = {""};
        char *at = text.text;
        for (uint64_t left = 1 + suite_random(&seed, 5); left; left--)
            at = stpcpy(at, parts[suite_random(&seed, COUNT_OF(parts))]);
        struct path name = random_name(&seed, 3);
        if (name.text[0] == '$')
            continue;
        const struct template *template = topic(text.text);
        span result = render(template, name.text, clients[suite_random(&seed, COUNT_OF(clients))]);
        REQUIRE(!syntax_check_name(&syntax, result) && result.data[0] != '$');
        if (!span_equal(result, SPAN("past a limit")) &&
            !filter_matches(template_filter(template), result, NULL))
            suite_fail(text.text, __FILE__, __LINE__);
        arena_reset(&arena);
    }
    end();
}

SUITE(TEST(topics_are_filled_in), TEST(the_authors_syntax_is_followed),
      TEST(bad_templates_name_the_cause), TEST(results_are_limited),
      TEST(every_result_is_a_name_that_the_filter_matches))
