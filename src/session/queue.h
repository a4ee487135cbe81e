/* Queues: their limits (queue.c), and the sharing out of their messages (consume.c). */
#ifndef SESSION_QUEUE_H
#define SESSION_QUEUE_H

#include "session/subscription.h"

struct queue {
    struct table_node node;
    const struct config_queue *config;
    struct group *sets; /* at least one; each has a backlog, and is named $queue/NAME[/SET] */
    size_t set_count;
    uint64_t max_bytes;
    /* What the publish being routed would add. */
    uint32_t planned_count;
    uint64_t planned_bytes;
    bool is_nearly_full;
    struct timer expiry;
};

/* Before replay, which may name them. */
weir_status queues_create(struct hub *);
/* After replay: opens their backlogs and shares out the disk. */
weir_status queues_start(struct hub *, weir_fault *);
void queues_stop(struct hub *);
/* `name` is NAME or NAME/SET. NULL, with the reason, if there is no such thing. */
struct group *queue_find_set(struct hub *, span name, weir_fault *);

/* Whether the queue takes what is planned for it. It may read the store. */
bool queue_has_room(struct hub *, struct queue *);
/* A message has been appended to every set. */
void queue_received(struct hub *, struct queue *, const struct message *);
/* Drops the oldest, if the queue's policy is to, until it is within its limits; and up to `extra`
 * bytes more if the disk is starved. */
void queue_trim(struct hub *, struct queue *, uint64_t extra_bytes);
/* Copies a message to the dead-letter queue, with the cause in a property. */
weir_status queue_dead_letter(struct hub *, const struct message *, const char *cause);
/* The copy that queue_dead_letter would store; its new bytes are in the arena. */
bool queue_mark_dead_letter(struct message *, const char *cause, struct arena *);

/* Keeps all sessions' backlogs within their limit, having just added this many bytes. */
void queue_trim_sessions(struct hub *, uint64_t added_bytes);

/* consume.c */
void queue_pump(struct loop *, struct task *);
/* The session may have room for more from the queues that it consumes. */
void queue_wake_sets(struct hub *, struct session *);
/* Whether the access rules let the session read the set, and this message if there is one. */
bool queue_may_send(struct hub *, const struct group *set, const struct session *,
                    const struct message *);
bool queue_selects(struct hub *, const struct subscription *consumer, const struct message *);
/* Takes the slot's message from its consumer: back into the queue; or, at QoS 2 and once sent, to
 * the dead letters, for which `stored` is needed. */
weir_status queue_take_back(struct hub *, struct slot *, const struct stored *stored);

#endif
