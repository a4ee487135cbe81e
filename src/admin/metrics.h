/* Metrics, from one table: for $SYS, for Prometheus and for status. */
#ifndef ADMIN_METRICS_H
#define ADMIN_METRICS_H

#include "base/counters.h"
#include "base/heap.h"
#include "base/timer.h"

/* What is measured when it is asked for. The loop's counters follow these. */
#define READINGS(X)                                                                                \
    X(UPTIME_SECONDS, "time since the start")                                                      \
    X(CLIENTS_CONNECTED, "clients that are connected")                                             \
    X(CLIENTS_DISCONNECTED, "sessions whose clients are away")                                     \
    X(CLIENTS, "both of those")                                                                    \
    X(SUBSCRIPTIONS, "subscriptions")                                                              \
    X(RETAINED, "retained messages")                                                               \
    X(MEMORY_SIZE_BYTES, "memory")                                                                 \
    X(MEMORY_USED_BYTES, "memory in use")                                                          \
    X(MEMORY_ROOM_BYTES, "memory left for new work")                                               \
    X(STORE_USED_BYTES, "the size of the store")                                                   \
    X(STORE_MAX_BYTES, "the most that the store may take")                                         \
    X(QUEUED_MESSAGES, "messages in queues and subscribers' backlogs")                             \
    X(QUEUED_BYTES, "the size of those")                                                           \
    X(DROPPED, "messages dropped, for any cause")                                                  \
    X(REFUSED, "publishes refused, for any cause")

enum metric {
#define X(name, label) METRIC_##name,
    READINGS(X)
    COUNTERS(X)
#undef X
        METRIC_COUNT,
    METRIC_FIRST_COUNTER = METRIC_COUNT - COUNTER_COUNT,
};

struct metrics {
    struct timer refresh; /* armed only while someone listens to $SYS */
    uint64_t refreshed_ms;
    uint64_t announced[METRIC_COUNT + HEAP_USE_COUNT];
};

struct admin;
struct job;

void metrics_start(struct admin *);
void metrics_stop(struct admin *);
/* In Prometheus's text format. */
void metrics_print(struct job *);
/* The "metrics", "memory" and "drops" of status. */
void metrics_put(struct job *);

#endif
