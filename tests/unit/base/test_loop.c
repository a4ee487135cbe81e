/* The loop and its log, on a port that does just what a test has scripted. */
#include "base/loop.h"
#include "base/utf8.h"
#include "support/suite.h"

static struct script {
    uint64_t now_ms;
    int timeout_ms;
    weir_job *job;
    struct watcher watchers[2]; /* ready for as long as they want anything */
    int watch_calls;
    char order[16];
    int line_count;
    char line[1024];
} script;

static struct loop loop;

static uint64_t monotonic_ms(weir_port *port)
{
    (void)port;
    return script.now_ms;
}

static int64_t wall_ms(weir_port *port)
{
    return (int64_t)monotonic_ms(port);
}

static void fill_random(weir_port *port, void *to, size_t size)
{
    (void)port;
    memset(to, 4, size);
}

static void keep_line(weir_port *port, weir_log_level level, span line)
{
    (void)port, (void)level;
    script.line_count++;
    *span_copy(script.line, line) = '\0';
}

static void lend(weir_port *port, weir_allocator *allocator)
{
    (void)port, (void)allocator;
}

static weir_status watch(weir_port *port, weir_handle socket, unsigned before, unsigned wanted,
                         void *owner)
{
    (void)port, (void)socket, (void)before, (void)wanted, (void)owner;
    script.watch_calls++;
    return WEIR_OK;
}

static void close_socket(weir_port *port, weir_handle socket)
{
    (void)port, (void)socket;
}

static size_t wait_for_events(weir_port *port, int timeout_ms, weir_event *events, size_t capacity)
{
    (void)port, (void)capacity;
    script.timeout_ms = timeout_ms;
    script.now_ms += (uint64_t)MAX(timeout_ms, 0);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(script.watchers); i++) {
        if (script.watchers[i].wanted)
            events[count++] = (weir_event){&script.watchers[i], script.watchers[i].wanted};
    }
    return count;
}

static weir_job *finished_job(weir_port *port)
{
    (void)port;
    weir_job *job = script.job;
    script.job = NULL;
    return job;
}

static weir_lookup *finished_lookup(weir_port *port)
{
    (void)port;
    return NULL;
}

static void begin(weir_log_level level)
{
    static weir_port port = {.monotonic_ms = monotonic_ms,
                             .wall_ms = wall_ms,
                             .random = fill_random,
                             .log = keep_line,
                             .lend = lend,
                             .watch = watch,
                             .close = close_socket,
                             .wait = wait_for_events,
                             .finished_job = finished_job,
                             .finished_lookup = finished_lookup};
    script = (struct script){.now_ms = 1000};
    loop_init(&loop, &port, NULL, level);
}

static void note(char event)
{
    script.order[strlen(script.order)] = event;
}

static void on_job(weir_job *job)
{
    (void)job;
    note('j');
}

static void on_ready(struct loop *own, struct watcher *watcher, unsigned events)
{
    CHECK_NUMBER(events, watcher->wanted);
    note('w');
    loop_close(own, &script.watchers[1]);
}

static void on_timer(struct loop *own, struct timer *timer)
{
    CU_ASSERT(!timer_is_armed(timer) && own->now_ms == script.now_ms);
    note('t');
}

static void on_task(struct loop *own, struct task *task)
{
    note('k');
    loop_yield(own, task);
}

static void a_turn_keeps_its_order_and_skips_what_was_closed(void)
{
    begin(WEIR_LOG_INFO);
    struct task task = {.run = on_task};
    struct timer timer = {.expire = on_timer};
    script.job = &(weir_job){.finish = on_job};
    loop_defer(&loop, &task);
    loop_defer(&loop, &task);
    loop_after(&loop, &timer, 0);
    for (int i = 0; i < 4; i++) {
        script.watchers[i % 2].ready = on_ready;
        loop_watch(&loop, &script.watchers[i % 2], WEIR_READABLE);
    }
    CHECK_NUMBER(script.watch_calls, 2);
    loop_turn(&loop, -1);
    CHECK_TEXT(span_of(script.order), "jwtk");
    loop_turn(&loop, -1);
    CHECK_NUMBER(script.timeout_ms, 0);
    task_cancel(&task);
    loop_turn(&loop, -1);
    CHECK_TEXT(span_of(script.order), "jwtkwkw");
}

static void the_loop_sleeps_until_its_next_deadline(void)
{
    begin(WEIR_LOG_INFO);
    struct timer timer = {.expire = on_timer};
    loop_after(&loop, &timer, 500);
    loop_turn(&loop, 200);
    CHECK_TEXT(span_of(script.order), "");
    loop_turn(&loop, -1);
    CHECK_NUMBER(script.timeout_ms, 300);
    CHECK_TEXT(span_of(script.order), "t");
    loop_turn(&loop, -1);
    CHECK_NUMBER(script.timeout_ms, -1);
    loop_after(&loop, &timer, UINT64_C(1) << 40);
    loop_turn(&loop, -1);
    CHECK_NUMBER(script.timeout_ms, INT32_MAX);
}

static void libraries_allocate_from_the_heap(void)
{
    begin(WEIR_LOG_INFO);
    loop.heap = suite_heap_open(1 << 16);
    char *block = memcpy(loop.allocator.resize(&loop.allocator, NULL, 4), "abc", 4);
    block = loop.allocator.resize(&loop.allocator, block, 4000);
    CHECK_TEXT(span_of(block), "abc");
    CU_ASSERT(heap_usage(loop.heap, HEAP_LIBRARY).used_bytes >= 4000);
    loop.allocator.resize(&loop.allocator, block, 0);
    suite_heap_close(loop.heap);
}

static void a_line_stays_printable_text(void)
{
    begin(WEIR_LOG_DEBUG);
    log_info(&loop, "%s", "é\n\x1B[2J\xFF\xC2\x85\xE2\x80\xA8");
    CHECK_TEXT(span_of(script.line), "é\\x0a\\x1b[2J\\xff\\xc2\\x85\\xe2\\x80\\xa8");
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char text[1000] = "";
        for (uint64_t left = suite_random(&seed, sizeof text); left; left--)
            text[left - 1] = (char)(1 + suite_random(&seed, 255));
        log_debug(&loop, "%s", text);
        REQUIRE(utf8_is_text(span_of(script.line)) && !strpbrk(script.line, "\r\n\t\b\x1B\x7F"));
    }
    CHECK_NUMBER(script.line_count, 2001);
}

static void repeats_are_summarised(void)
{
    begin(WEIR_LOG_INFO);
    log_debug(&loop, "not wanted");
    for (int period = 1; period <= 2; period++) {
        script.line_count = 0;
        for (int i = 0; i < 100; i++)
            log_warning(&loop, "client %d\n", i);
        CHECK_NUMBER(script.line_count, 20);
        log_error(&loop, "another kind");
        CHECK_TEXT(span_of(script.line), "another kind");
        loop_turn(&loop, -1);
        CHECK_TEXT(span_of(script.line), "80 more like this: client 20\\x0a");
    }
    loop_turn(&loop, -1);
    CHECK_NUMBER(script.timeout_ms, -1);
}

SUITE(TEST(a_turn_keeps_its_order_and_skips_what_was_closed),
      TEST(the_loop_sleeps_until_its_next_deadline), TEST(libraries_allocate_from_the_heap),
      TEST(a_line_stays_printable_text), TEST(repeats_are_summarised))
