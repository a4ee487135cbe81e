/* Declared topics: those in the configuration, with their parents, and those created since, which
 * are stored. Names and filters are canonical. */
#ifndef ROUTE_DECLARED_H
#define ROUTE_DECLARED_H

#include "session/hub.h"

struct declared {
    struct hub *hub;
    struct tree *tree;
};

weir_status declared_init(struct declared *, struct hub *);
/* Adds a configuration's topics; declared_settle then makes them its only ones, or drops them. */
weir_status declared_propose(struct declared *, struct filter_list names);
void declared_settle(struct declared *, bool is_adopted);
void declared_release(struct declared *);
weir_status declared_replay(struct declared *, const struct record *);

bool declared_has(const struct declared *, span name);
bool declared_has_match(struct declared *, span filter);
/* Of a node that a walk of the tree has given. */
span declared_name(const struct tree_node *, bool *is_configured);

/* The fault's words follow the topic's name. The change is durable with the next commit. */
weir_status declared_create(struct declared *, span name, weir_fault *);
weir_status declared_delete(struct declared *, span name, weir_fault *);

#endif
