/* The MQTT server: listeners, the clients that come through them, and their sessions' lives. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "access/passwords.h"
#include "net/listener.h"
#include "route/router.h"

/* One configuration's listeners and passwords. */
struct doors {
    const struct config *config;
    struct passwords *passwords;
    struct listener **listeners;
    size_t count;
    bool believes_names; /* nothing depends on user names, so unproven ones may stand */
};

struct server {
    struct router router;
    struct doors doors; /* a copy, replaced at a reload */
    struct list logins; /* of clients that have not been accepted, the oldest first */
    size_t login_count;
    size_t login_bytes;
    size_t accepted_count;
    size_t client_count;        /* those, and the ones still closing */
    struct sorted stored_wills; /* between replay and start */
};

static inline struct server *server_of(struct hub *hub)
{
    return OWNER_OF(router_of(hub), struct server, router);
}

/* doors.c. Loads passwords and certificates. */
weir_status doors_create(struct doors *, struct server *, struct config *, weir_fault *);
/* Opens their sockets in the place of the server's, keeping those that stay; or changes nothing. */
weir_status doors_open(struct doors *, struct server *, weir_fault *);
/* Makes them the server's, and closes the clients that they would not have let in. */
void doors_adopt(struct doors *, struct server *);
/* Whether a login that began at or before this time, or a password check, may still use them. */
bool doors_are_busy(const struct doors *, const struct server *, uint64_t replaced_ms);
void doors_release(struct doors *);

void server_init(struct server *);
/* After replay, with bridges' sessions taken: ends the sessions that could not outlive the last
 * run. */
weir_status server_restore(struct server *);
/* After store_start, when every backlog has an owner: publishes the wills of the clients that the
 * last run left connected, and lets sessions expire. */
void server_start(struct server *);
/* After a reload: gives subscriptions the new text of the selectors that they name. */
void server_reselect(struct server *);
/* Shuts the listeners and closes every client. */
void server_stop(struct server *);
bool server_has_stopped(const struct server *);
/* Frees every session too. */
void server_release(struct server *);

/* Closes a connected client's connection. Its session and its will fare as after any loss. */
void server_kick(struct server *, struct session *);

weir_status will_replay(struct server *, const struct record *);

#endif
