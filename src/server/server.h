/* The MQTT server: listeners, the clients that come through them, and their sessions' lives. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "access/passwords.h"
#include "net/listener.h"
#include "route/router.h"

struct server {
    struct router router;
    struct passwords *passwords;
    struct listener **listeners;
    size_t listener_count;
    struct list logins; /* of clients that have not been accepted, the oldest first */
    size_t login_count;
    size_t login_bytes;
    size_t accepted_count;
    size_t client_count;        /* those, and the ones still closing */
    struct sorted stored_wills; /* between replay and start */
    bool believes_names;        /* nothing depends on user names, so unproven ones may stand */
};

static inline struct server *server_of(struct hub *hub)
{
    return OWNER_OF(router_of(hub), struct server, router);
}

/* Loads passwords and certificates. */
weir_status server_init(struct server *, weir_fault *);
/* After replay, with bridges' sessions taken: ends the sessions that could not outlive the last
 * run. */
weir_status server_restore(struct server *);
/* After store_start, when every backlog has an owner: publishes the wills of the clients that the
 * last run left connected, and lets sessions expire. */
void server_start(struct server *);
weir_status server_listen(struct server *, weir_fault *);
/* Shuts the listeners and closes every client. */
void server_stop(struct server *);
bool server_has_stopped(const struct server *);
/* Frees every session too. */
void server_release(struct server *);

weir_status will_replay(struct server *, const struct record *);

#endif
