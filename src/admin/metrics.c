#include <inttypes.h>
#include <stdio.h>

#include "admin/job.h"
#include "session/retained.h"
#include "json/text.h"

#define SYS "$SYS/broker/"

enum {
    REFRESH_MS = 10000,
    NAME_BYTES = 32,
    TOPIC_BYTES = 64,
    LABEL_BYTES = 640, /* a queue's name and its set's, all escaped */
};

/* The names of the metrics, then of the uses of memory; each ends with a NUL. */
#define X(name, label) #name "\0"
static const char names[] = READINGS(X) COUNTERS(X) HEAP_USES(X);
#undef X

/* Those that Mosquitto has go by its names. The rest are under weir/. */
static const char *const mosquitto_topics[METRIC_FIRST_COUNTER + COUNTER_STORE_BYTES] = {
    [METRIC_UPTIME_SECONDS] = "uptime",
    [METRIC_CLIENTS_CONNECTED] = "clients/connected",
    [METRIC_CLIENTS_DISCONNECTED] = "clients/disconnected",
    [METRIC_CLIENTS] = "clients/total",
    [METRIC_SUBSCRIPTIONS] = "subscriptions/count",
    [METRIC_RETAINED] = "retained messages/count",
    [METRIC_MEMORY_USED_BYTES] = "heap/current",
    [METRIC_QUEUED_MESSAGES] = "store/messages/count",
    [METRIC_QUEUED_BYTES] = "store/messages/bytes",
    [METRIC_DROPPED] = "publish/messages/dropped",
    [METRIC_RECEIVED] = "publish/messages/received",
    [METRIC_SENT] = "publish/messages/sent",
    [METRIC_PACKETS_RECEIVED] = "messages/received",
    [METRIC_PACKETS_SENT] = "messages/sent",
    [METRIC_BYTES_RECEIVED] = "bytes/received",
    [METRIC_BYTES_SENT] = "bytes/sent",
};

struct name {
    char text[NAME_BYTES];
};

static struct name name_of(size_t metric)
{
    const char *upper = text_at(names, metric);
    struct name name = {""};
    for (size_t i = 0; upper[i] && i < NAME_BYTES - 1; i++)
        name.text[i] = (char)(upper[i] == '_' ? '_' : upper[i] | 0x20);
    return name;
}

static const char *label_of(size_t metric)
{
    if (metric >= METRIC_FIRST_COUNTER)
        return counter_label((enum counter)(metric - METRIC_FIRST_COUNTER));
#define X(name, label) label "\0"
    return text_at(READINGS(X), metric);
#undef X
}

/* The metrics, then the memory of each use. */
struct sample {
    uint64_t values[METRIC_COUNT + HEAP_USE_COUNT];
};

static struct sample take_sample(const struct admin *admin)
{
    const struct hub *hub = &admin->server->router.hub;
    const struct heap *heap = hub->loop.heap;
    struct sample sample = {{
        [METRIC_UPTIME_SECONDS] = (hub->loop.now_ms - admin->started_ms) / 1000,
        [METRIC_CLIENTS_CONNECTED] = admin->server->accepted_count,
        [METRIC_CLIENTS_DISCONNECTED] = hub->sessions.count - admin->server->accepted_count,
        [METRIC_CLIENTS] = hub->sessions.count,
        [METRIC_SUBSCRIPTIONS] = hub->subscription_count,
        [METRIC_RETAINED] = hub->retained_count,
        [METRIC_MEMORY_SIZE_BYTES] = heap_size_bytes(heap),
        [METRIC_MEMORY_ROOM_BYTES] = heap_room_bytes(heap),
        [METRIC_STORE_USED_BYTES] = store_used_bytes(hub->store),
        [METRIC_STORE_MAX_BYTES] = store_max_bytes(hub->store),
    }};
    uint64_t *values = sample.values;
    memcpy(values + METRIC_FIRST_COUNTER, hub->loop.counters, sizeof hub->loop.counters);
    for (size_t i = METRIC_FIRST_COUNTER; i < METRIC_COUNT; i++) {
        struct name name = name_of(i);
        if (span_starts_with(span_of(name.text), SPAN("dropped_")))
            values[METRIC_DROPPED] += values[i];
        if (span_starts_with(span_of(name.text), SPAN("refused_")))
            values[METRIC_REFUSED] += values[i];
    }
    for (int use = 0; use < HEAP_USE_COUNT; use++) {
        values[METRIC_COUNT + use] = heap_usage(heap, (enum heap_use)use).used_bytes;
        values[METRIC_MEMORY_USED_BYTES] += values[METRIC_COUNT + use];
    }
    const struct backlog *backlog;
    for (uint32_t i = 0; (backlog = backlog_at(hub->store, i)) != NULL; i++) {
        const struct group *set = backlog->owner; /* a bridge's subscription is no client's */
        values[METRIC_SUBSCRIPTIONS] -= set && set->is_bridged && !list_is_empty(&set->members);
        values[METRIC_QUEUED_MESSAGES] += backlog->count;
        values[METRIC_QUEUED_BYTES] += backlog->bytes;
    }
    return sample;
}

/* Status -------------------------------------------------------------------------------------- */

static void put_drop(struct job *job, enum counter counter)
{
    const struct drop_report *report = &job->hub->drops[counter];
    job_open(job, NULL, '{');
    job_put_text(job, "name", name_of(METRIC_FIRST_COUNTER + (size_t)counter).text);
    job_put_text(job, "cause", counter_label(counter));
    job_put_number(job, "count", job->hub->loop.counters[counter]);
    job_open(job, "last", '"');
    if (report->kind)
        job_print(job, "%s %.*s", report->kind, report->name_size, report->name);
    job_close(job, '"');
    job_close(job, '}');
}

void metrics_put(struct job *job)
{
    struct sample sample = take_sample(job->admin);
    job_open(job, "metrics", '{');
    for (size_t i = 0; i < METRIC_COUNT; i++)
        job_put_number(job, name_of(i).text, sample.values[i]);
    job_close(job, '}');

    job_open(job, "memory", '[');
    for (int use = 0; use < HEAP_USE_COUNT; use++) {
        struct heap_usage usage = heap_usage(job->hub->loop.heap, (enum heap_use)use);
        job_open(job, NULL, '{');
        job_put_text(job, "use", heap_use_label((enum heap_use)use));
        job_put_number(job, "used_bytes", sample.values[METRIC_COUNT + use]);
        job_put_number(job, "peak_bytes", usage.peak_bytes);
        job_put_number(job, "failures", usage.failures);
        job_close(job, '}');
    }
    job_close(job, ']');

    job_open(job, "drops", '[');
    for (int counter = COUNTER_REFUSED_FULL; counter < COUNTER_COUNT; counter++) {
        if (job->hub->loop.counters[counter] > 0)
            put_drop(job, (enum counter)counter);
    }
    job_close(job, ']');
}

/* Prometheus ---------------------------------------------------------------------------------- */

static void print_family(struct job *job, const char *name, bool is_counter, const char *help)
{
    const char *suffix = is_counter ? "_total" : "";
    job_print(job, "# HELP weir_%s%s %s\n# TYPE weir_%s%s %s\n", name, suffix, help, name, suffix,
              is_counter ? "counter" : "gauge");
}

/* Names are printable, so only quotes and backslashes need escapes, which are JSON's. */
static void print_labelled(struct job *job, const char *name, const char *key, const char *label,
                           uint64_t value)
{
    char quoted[LABEL_BYTES];
    struct writer writer = {quoted, 0};
    json_write_string(&writer, (span){label, MIN(strlen(label), sizeof quoted / 2 - 1)});
    job_print(job, "weir_%s{%s=%.*s} %" PRIu64 "\n", name, key, (int)writer.size, quoted, value);
}

static void print_queues(struct job *job, bool wants_bytes)
{
    const char *name = wants_bytes ? "queue_bytes" : "queue_messages";
    print_family(job, name, false, "what a queue holds");
    const struct backlog *backlog;
    for (uint32_t i = 0; (backlog = backlog_at(job->hub->store, i)) != NULL; i++) {
        if (backlog->name && (backlog->owner || backlog->count > 0))
            print_labelled(job, name, "queue", backlog->name,
                           wants_bytes ? backlog->bytes : backlog->count);
    }
}

void metrics_print(struct job *job)
{
    struct sample sample = take_sample(job->admin);
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        struct name name = name_of(i);
        bool is_counter = i >= METRIC_DROPPED;
        print_family(job, name.text, is_counter, label_of(i));
        job_print(job, "weir_%s%s %" PRIu64 "\n", name.text, is_counter ? "_total" : "",
                  sample.values[i]);
    }
    print_family(job, "memory_bytes", false, "memory in one use");
    for (size_t i = METRIC_COUNT; i < COUNT_OF(sample.values); i++)
        print_labelled(job, "memory_bytes", "use", name_of(i).text, sample.values[i]);
    print_queues(job, false);
    print_queues(job, true);
    print_family(job, "bridge_up", false, "whether a bridge is connected");
    for (size_t i = 0; i < job->admin->bridges->count; i++) {
        struct bridge_status status = bridges_status(job->admin->bridges, i);
        print_labelled(job, "bridge_up", "bridge", status.config->name, status.is_up);
    }
}

weir_status command_metrics(struct job *job)
{
    job_open(job, "text", '"');
    metrics_print(job);
    job_close(job, '"');
    return WEIR_OK;
}

/* $SYS ---------------------------------------------------------------------------------------- */

static span topic_of(size_t metric, char topic[TOPIC_BYTES])
{
    if (metric < COUNT_OF(mosquitto_topics) && mosquitto_topics[metric])
        snprintf(topic, TOPIC_BYTES, SYS "%s", mosquitto_topics[metric]);
    else
        snprintf(topic, TOPIC_BYTES, SYS "weir/%s%s", metric < METRIC_COUNT ? "" : "memory/",
                 name_of(metric).text);
    return span_of(topic);
}

static void note_listener(void *is_heard, void *value)
{
    (void)value;
    *(bool *)is_heard = true;
}

/* Whether a subscription, a queue or a divert matches any of them. */
static bool are_heard(struct router *router)
{
    bool is_heard = false;
    char buffer[TOPIC_BYTES];
    for (size_t i = 0; i < METRIC_COUNT + HEAP_USE_COUNT && !is_heard; i++) {
        span topic = topic_of(i, buffer);
        tree_match(router->hub.subscriptions, topic, note_listener, &is_heard);
        if (router->rules.tree)
            tree_match(router->rules.tree, topic, note_listener, &is_heard);
    }
    return is_heard;
}

/* Publishes what has changed; but once in a millisecond, however many subscribe in it. */
static void refresh(void *context)
{
    struct admin *admin = context;
    struct metrics *metrics = &admin->metrics;
    struct router *router = &admin->server->router;
    struct loop *loop = &router->hub.loop;
    if (timer_is_armed(&metrics->refresh) && metrics->refreshed_ms == loop->now_ms)
        return;
    metrics->refreshed_ms = loop->now_ms;
    loop_after(loop, &metrics->refresh, REFRESH_MS);

    struct sample sample = take_sample(admin);
    for (size_t i = 0; i < COUNT_OF(sample.values); i++) {
        char buffer[TOPIC_BYTES];
        char payload[sizeof "18446744073709551615 seconds"];
        span topic = topic_of(i, buffer);
        snprintf(payload, sizeof payload, "%" PRIu64 "%s", sample.values[i],
                 i == METRIC_UPTIME_SECONDS ? " seconds" : "");
        if (metrics->announced[i] != sample.values[i] || !retained_is_own(&router->hub, topic))
            router_announce(router, topic, span_of(payload));
        metrics->announced[i] = sample.values[i];
    }
    if (!retained_is_own(&router->hub, SPAN(SYS "version")))
        router_announce(router, SPAN(SYS "version"), SPAN("weir version " WEIR_VERSION));
}

void admin_review(struct admin *admin)
{
    if (are_heard(&admin->server->router))
        refresh(admin);
}

static void refresh_is_due(struct loop *loop, struct timer *timer)
{
    (void)loop;
    admin_review(OWNER_OF(timer, struct admin, metrics.refresh));
}

void metrics_start(struct admin *admin)
{
    struct hub *hub = &admin->server->router.hub;
    admin->metrics.refresh.expire = refresh_is_due;
    hub->refresh_sys = refresh;
    hub->sys_context = admin;
    admin_review(admin);
}

void metrics_stop(struct admin *admin)
{
    struct hub *hub = &admin->server->router.hub;
    hub->refresh_sys = NULL;
    loop_cancel(&hub->loop, &admin->metrics.refresh);
}
