/* What the server's files share: one client's connection. */
#ifndef SERVER_CLIENT_H
#define SERVER_CLIENT_H

#include "server/server.h"

enum {
    TOPIC_ALIAS_MAXIMUM = 64
};

/* Of its user name. */
enum proof {
    PROOF_NONE,
    PROOF_PASSWORD,
    PROOF_LINK /* a certificate or a pre-shared key */
};

struct client {
    struct channel channel;
    struct session *session; /* NULL until it is accepted */
    union {
        struct login *login; /* until then */
        span *aliases;       /* afterwards, once it has set one */
    };
    struct timer timer; /* for CONNECT to arrive, then for keepalive, then for lingering */
    uint32_t listener;  /* its index in the configuration */
    uint16_t keepalive_s;
    uint8_t proof;
    bool wants_reason_strings : 1;
    bool has_connack : 1; /* there was memory for it */
};

/* A client that has yet to be accepted. */
struct login {
    struct list node;
    struct client *client;
    uint64_t arrived_ms;
    size_t held_bytes;
    struct hub *hub;
    struct password_check *check;
    struct frame frame; /* its CONNECT, copied, while the password is checked */
};

static inline struct client *client_of(struct channel *channel)
{
    return OWNER_OF(channel, struct client, channel);
}

/* client.c. Here and below, a `context` is the server. */
struct link *client_admit(void *context, const struct config_listener *);
/* Logs why, tells an MQTT 5 client unless `reason` is 0, and parts it from its session. */
void client_close(struct hub *, struct client *, weir_log_level, uint8_t reason, const char *why);
/* A Reason String, if the client wants one and `packet_bytes` leaves room; in the buffer. */
span client_reason_string(const struct client *, const char *why, size_t packet_bytes,
                          char buffer[sizeof(weir_fault) + 3]);

/* login.c */
/* False when memory is full. */
bool login_begin(struct server *, struct client *);
/* Notes what it holds now, which may close it or others. */
void login_weigh(struct hub *, struct channel *);
/* Closes those that have had their chance, when memory or descriptors have run out. */
void login_make_way(void *context);
/* It has been accepted, or is going. */
void login_end(struct hub *, struct client *);

/* connect.c */
void connect_handle(struct hub *, struct client *, const struct frame *);
/* Closes a client that has not been accepted, with a CONNACK if its version is known. */
void connect_refuse(struct hub *, struct client *, uint8_t reason, const char *why);

/* publish.c */
void publish_handle(struct hub *, struct client *, const struct frame *);
void publish_forget_aliases(struct hub *, struct client *);

/* subscribe.c */
void subscribe_handle(struct hub *, struct client *, const struct frame *);

/* presence.c: sessions whose clients are away */
/* Its channel has gone. The session may end at once. */
void presence_leave(struct hub *, struct session *);
void presence_return(struct hub *, struct session *);
/* Publishes its will, if it has one, and ends it. */
void presence_end(struct hub *, struct session *);

/* will.c */
/* NULL when memory is full. It is stored from now on, though nothing waits for that. */
struct will *will_create(struct hub *, const struct message *, uint32_t delay_s, bool is_claimed);
uint32_t will_delay_s(const struct will *);
/* These two end the will, which may be NULL. */
void will_publish(struct hub *, struct will **);
void will_discard(struct hub *, struct will **);
/* Frees it and leaves the store as it is. */
void will_free(struct hub *, struct will *);
/* Gives stored wills to their sessions, or publishes them. */
void wills_restore(struct server *);

#endif
