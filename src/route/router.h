/* Routing one published message: diverts, then queues, subscribers and the retained store.
 *
 * It is planned first and nothing changes; then all that must be kept is appended as one group, or
 * the publish is refused; then it is delivered.
 */
#ifndef ROUTE_ROUTER_H
#define ROUTE_ROUTER_H

#include "route/declared.h"
#include "route/repeats.h"
#include "session/queue.h"

/* A growing array that keeps its memory from one publish to the next. */
struct vector {
    void *items;
    uint32_t count;
    uint32_t capacity;
};

/* One configuration's diverts and queues, by their filters. */
struct rules {
    struct tree *tree; /* NULL if there are none */
    struct rule *all;  /* the diverts, from the file's last to its first; then the queues */
    size_t count;
};

struct router {
    struct hub hub;
    struct rules rules; /* a copy, replaced at a reload */
    struct declared declared;
    struct repeats repeats;

    struct arena scratch; /* for the publish being routed; whoever begins one resets it */
    struct vector matches;
    struct vector recipients;
    struct vector targets;
};

static inline struct router *router_of(struct hub *hub)
{
    return OWNER_OF(hub, struct router, hub);
}

/* A record that must be kept if and only if the message is. */
struct receipt {
    enum record_type type;
    span body;
};

/* Where a message came from. Zeroed, it is the broker's own. */
struct origin {
    const struct session *session;
    const struct group *barred; /* so that a bridge does not send back what it brought */
    struct receipt receipts[2];
    size_t receipt_count;
    /* A dead letter goes back to this divert alone, and `*cause` is set if it still cannot pass. */
    const struct rule *divert;
    const char **cause;
};

/* It loads plugins, and changes nothing that is in use. */
weir_status rules_create(struct rules *, struct hub *, struct config *, struct queues *,
                         weir_fault *);
void rules_release(struct rules *);

weir_status router_init(struct router *);
void router_release(struct router *);

/* Gives a reason code. `*is_kept` says whether an acknowledgement must wait for the store. */
uint8_t router_publish(struct router *, const struct message *, const struct origin *,
                       bool *is_kept);
/* Publishes one of the broker's own retained messages. */
void router_announce(struct router *, span topic, span payload);

#endif
