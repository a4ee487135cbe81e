/* Subscriptions: to a filter, as a member of a $share group, or as a consumer of a queue. */
#ifndef SESSION_SUBSCRIPTION_H
#define SESSION_SUBSCRIPTION_H

#include "session/delivery.h"

enum {
    IDENTIFIER_BYTES_MAX = 5
};

/* The value of a node of the hub's tree is one of a ring of these. */
struct interest {
    struct list ring;
    bool is_group; /* else it is a subscription's */
    /* These are the subscription's, and sit here to fill what would be padding. */
    uint8_t options;
    bool is_member; /* its `ring` is in a group's members */
    uint32_t identifier;
};

static inline struct interest *interest_next(const struct interest *first,
                                             const struct interest *interest)
{
    struct interest *next = OWNER_OF(interest->ring.next, struct interest, ring);
    return next == first ? NULL : next;
}

/* Subscriptions that take turns: a $share group, or one application set of a queue. */
struct group {
    struct interest interest;
    struct list members; /* the next in turn is first */
    span name;
    struct tree_node *node; /* of a $share group; the rest is of a set */
    struct queue *queue;
    struct backlog *backlog;
    struct task pump;
    /* A run of messages that are all claimed or done, for cursors to jump over. */
    uint64_t taken_from;
    struct cursor taken_to;
    bool is_bridged; /* so no client may consume it */
};

/* What only some subscriptions need. */
struct subscription_details {
    struct subscription *subscription;
    struct entry entry;
    uint64_t session_id;
    struct list consumer; /* in its flow's consumers */
    struct cursor cursor;
    struct syntax syntax;
    uint32_t prefix_size; /* of the $select/.../ that starts the filter */
    span filter;          /* as the client spelt it */
    span selector;
};

struct subscription {
    struct interest interest;
    struct session *session;
    struct selector *selector;
    struct list in_session;
    union {
        struct tree_node *node;
        struct group *group; /* if it is a member */
    };
    struct subscription_details *details;
    uint32_t charged_bytes;
    bool has_walk; /* through the retained messages */
};

/* A filter of a SUBSCRIBE or UNSUBSCRIBE, taken apart. */
struct request {
    span text;
    const struct syntax *syntax;
    uint8_t options;
    uint32_t identifier;
    span selector;
    bool is_stored; /* it comes from the store, not from a client */
    /* Set by request_parse. */
    uint32_t prefix_size;
    span share;        /* the group's name, if any */
    struct group *set; /* if it names a queue; else... */
    span filter;       /* canonical, in the arena */
};

/* Whether a canonical name or filter starts as only a subscription's prefixes may. */
bool request_is_reserved(span topic);

/* These give a reason code, with words in the fault if it is a failure. */
uint8_t request_parse(struct hub *, struct request *, struct arena *, weir_fault *);
/* Adds a subscription, or replaces the one with the same filter [MQTT-3.8.4-3]. */
uint8_t subscription_add(struct hub *, struct session *, const struct request *,
                         struct subscription **, bool *is_new, weir_fault *);
struct subscription *subscription_find(struct hub *, struct session *, const struct request *);
void subscription_remove(struct hub *, struct subscription *);
/* Removes all of a session's, with no record of it. */
void subscriptions_free(struct hub *, struct session *);
/* After a reload: those that name a selector get its new text. */
void subscriptions_reselect(struct hub *, struct session *);
weir_status subscription_replay(struct hub *, const struct record *);

/* The session's subscription to this set, or NULL. */
struct subscription *subscription_to_queue(const struct session *, const struct group *set);
/* Raises the QoS and the retain flag to what this subscription asks for [MQTT-3.8.4-8]. */
static inline void terms_widen(struct terms *terms, const struct subscription *subscription,
                               const struct message *message)
{
    uint8_t options = subscription->interest.options;
    uint8_t qos = (uint8_t)MIN(options & OPTION_QOS, message->qos);
    terms->qos = MAX(terms->qos, qos);
    terms->retain |= message->retain && (options & OPTION_RETAIN_AS_PUBLISHED);
}

/* How a subscription, which may be NULL, gets a live message. */
struct terms subscription_terms(const struct subscription *, const struct message *,
                                char identifier[IDENTIFIER_BYTES_MAX]);

#endif
