/* What the broker's files share. */
#ifndef BROKER_PRIVATE_H
#define BROKER_PRIVATE_H

#include "admin/admin.h"
#include "bridge/bridge.h"
#include "console/console.h"
#include "server/server.h"
#include "weir/broker.h"

enum {
    RESERVE_BASE_BYTES = 64 * 1024
};

/* A configuration and all that is made from it. It is made whole beside the one in use, so that a
 * reload happens entirely or not at all. */
struct setup {
    struct config config;
    bool has_config;
    struct acl *acl;
    struct queues queues;
    struct rules rules;
    struct doors doors;
    struct bridges bridges;
    struct setup *older; /* replaced, and kept while logins that began under it go on */
    uint64_t replaced_ms;
};

struct weir_broker {
    struct server server;
    weir_options options;
    struct setup *setup;
    struct admin admin;
    struct console *console;
    struct timer sweep;
    enum {
        BROKER_SERVING,
        BROKER_PARTING, /* from clients and upstreams */
        BROKER_FLUSHING,
    } stage;
};

static inline struct hub *hub_in(weir_broker *broker)
{
    return &broker->server.router.hub;
}

/* broker.c. On failure these leave the broker, if there is one, to broker_conclude. */
weir_status broker_configure(weir_port *, const weir_options *, void *region, size_t region_bytes,
                             weir_broker **, weir_fault *);
/* All that needs neither the store nor the network. */
weir_status broker_assemble(weir_broker *, weir_fault *);
/* Destroys the broker, and returns `status` with words for it in the fault. */
weir_status broker_conclude(weir_broker *, weir_status, weir_fault *);
size_t broker_reserve_bytes(const struct config *);
uint64_t broker_store_limit_bytes(const struct config *);

/* setup.c */
/* Reads the configuration. `*setup` is set, if only to NULL, even on failure. */
weir_status setup_load(weir_broker *, struct setup **, weir_fault *);
weir_status setup_build(weir_broker *, struct setup *, weir_fault *);
/* Makes it the one in use, but for its doors and the start of its queues and bridges. */
void setup_adopt(weir_broker *, struct setup *, struct setup *old);
void setup_release(weir_broker *, struct setup *);
/* Releases the replaced ones that nothing uses any more. */
void setup_sweep(struct loop *, struct timer *);

#endif
