/* Queues: their setting up (queues.c), their limits (queue.c), and the sharing out of their
 * messages (consume.c). */
#ifndef SESSION_QUEUE_H
#define SESSION_QUEUE_H

#include "session/subscription.h"

#define QUEUE_PREFIX "$queue/"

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

/* One configuration's queues. */
struct queues {
    struct queue *items;
    size_t count;
    struct table names;
    bool has_acl; /* so its consumers may have passed over messages that others would not */
};

/* queues.c. These two change nothing that is in use; the second needs the store recovered. */
weir_status queues_create(struct queues *, struct hub *, struct config *);
weir_status queues_open(struct queues *, struct hub *, weir_fault *);
/* Makes them the hub's. Consumers move over from the sets of the same names in `old`, which may be
 * NULL; a set that has gone loses its consumers and keeps its messages. */
void queues_adopt(struct queues *, struct hub *, struct queues *old);
/* Once they are open and adopted: shares out the disk and starts their work. */
void queues_start(struct queues *, struct hub *);
void queues_stop(struct queues *, struct hub *);
void queues_release(struct queues *);
/* `name` is NAME or NAME/SET. NULL, with the reason, if there is no such thing. */
struct group *queue_find_set(struct hub *, span name, weir_fault *);

/* queue.c */
void queue_expire(struct loop *, struct timer *);
uint64_t queue_sessions_limit_bytes(const struct hub *);
/* Whether the queue takes what is planned for it. It may read the store. */
bool queue_has_room(struct hub *, struct queue *);
/* A message has been appended to every set. */
void queue_received(struct hub *, struct queue *, const struct message *);
/* Drops the oldest, if the queue's policy is to, until it is within its limits; and up to `extra`
 * bytes more if the disk is starved. */
void queue_trim(struct hub *, struct queue *, uint64_t extra_bytes);
/* Copies a message to the dead-letter queue, with the cause in a property, and in its note the
 * queue that it comes from. */
weir_status queue_dead_letter(struct hub *, const struct backlog *from, const struct stored *,
                              const char *cause);
/* The copy that queue_dead_letter would store, or for no cause the original again; its new bytes
 * are in the arena. */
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
