/* What the bridge's files share. A bridge is a session whose channel it opens itself. */
#ifndef BRIDGE_PRIVATE_H
#define BRIDGE_PRIVATE_H

#include "bridge/bridge.h"
#include "net/dialer.h"

enum bridge_stage {
    BRIDGE_WAITING, /* for its next attempt */
    BRIDGE_DIALING,
    BRIDGE_GREETING,    /* awaits CONNACK */
    BRIDGE_SUBSCRIBING, /* awaits SUBACKs */
    BRIDGE_CHECKING,    /* awaits a PINGRESP, to know the link good before it tries a suspect */
    BRIDGE_FLOWING,
    BRIDGE_CLOSING,
    BRIDGE_STOPPED,
};

/* See trial.c. */
struct trial {
    struct timer pause;
    uint32_t window;  /* as narrowed after trouble */
    uint32_t suspect; /* the serial of the oldest message when the link was last lost */
    unsigned losses;  /* with that one oldest */
    unsigned strikes; /* losses that it alone can explain */
    unsigned doubt;   /* further strikes that this link's record calls for */
    uint64_t doubted_ms;
    unsigned rounds; /* in which nothing was accepted */
    unsigned probes; /* later messages that may still be tried in this round */
    uint64_t probes_ms;
    bool is_isolating; /* on this connection */
    bool has_qos_2_passed;
};

struct echo {
    uint64_t hash;
    uint64_t sent_ms;
};

struct bridge {
    struct hub *hub;
    const struct config_bridge *config;
    struct session *session;
    enum bridge_stage stage;
    bool is_stopping;

    struct timer timer; /* the next attempt; or, while connected, the next look at the link */
    size_t url;
    uint8_t version;
    uint8_t qos;
    bool keeps_retain;
    bool cleans;         /* the next connection only ends a stale session */
    bool has_subscribed; /* in this run, in the upstream's present session */
    size_t subscribed;   /* how many have been answered on this connection */
    int64_t failures;    /* attempts since it was last connected */
    uint64_t backoff_ms;
    uint64_t connected_ms;
    uint64_t keepalive_ms;
    uint64_t pinged_ms;

    uint64_t acked_ms;
    uint64_t watched_ms; /* since when `watched` has been the same */
    uint32_t watched;    /* the oldest slot's serial and state, when last looked at */
    bool is_sending;     /* since the last look */
    bool has_sent_large;
    unsigned patience; /* doubles the timeouts, for a link too slow for a large message */

    struct carrier carrier;
    struct dialer *dialer;
    struct channel channel;
    weir_fault reason; /* as last announced */
    bool was_up;
    const char *guarantee;
    struct bridge_counts counts;

    /* Stored. */
    struct entry entry;
    uint64_t id;
    uint64_t upstream;     /* a hash of the URL whose session this one matches; 0 for none */
    bool has_stored_id;    /* a client identifier that the configuration still agrees with */
    bool upstreams_differ; /* its URLs are known not to share sessions */

    struct timer pace;
    uint64_t next_send_us;
    struct trial trial;
    struct timer second_try; /* at what came down and found no room */
    struct echo *echoes;     /* a ring, for an upstream that has no No Local */
    uint32_t echo_first;
    uint32_t echo_count;
};

struct bridge_place {
    struct bridge *bridge;
    const struct config_bridge *config;
    struct dialer *dialer;
    bool owns_bridge; /* else the last or the next configuration does */
};

static inline struct outbox *bridge_outbox(const struct bridge *bridge)
{
    return &bridge->session->flow->outbox;
}

static inline bool bridge_is_connected(const struct bridge *bridge)
{
    return bridge->stage >= BRIDGE_SUBSCRIBING && bridge->stage <= BRIDGE_FLOWING;
}

/* bridges.c */
struct bridge *bridges_find(const struct bridges *, uint64_t id);

/* bridge.c */
extern const struct entry_kind bridge_kind;
weir_status bridge_restore(struct bridge *);
/* Publishes its state and the reason for it, and logs a change. */
void bridge_announce(struct bridge *, weir_log_level, const char *format, ...) PRINTF_LIKE(3);

/* connection.c */
void connection_init(struct bridge *);
dialer_done connection_dialed;
/* Forgets what it has learnt of its upstream, and starts again with its new settings. */
void connection_reset(struct bridge *);
/* Closes the link, if open, and arranges the next attempt. */
void connection_close(struct bridge *);
/* The same, as a failure. */
void connection_drop(struct bridge *, const char *why);
/* Arms the timer for the next look at a flowing link. */
void connection_watch(struct bridge *);
/* Moves on from greeting to flowing, as far as it can. */
void connection_advance(struct bridge *);

/* greeting.c */
void greeting_send(struct bridge *);
void greeting_handle(struct bridge *, const struct connack *);
void greeting_announce(struct bridge *);

/* status.c */
void bridge_count_repeats(struct bridge *, uint64_t count);

/* uplink.c */
void uplink_init(struct bridge *);

/* downlink.c */
void downlink_init(struct bridge *);
void downlink_subscribe(struct bridge *);
void downlink_handle_suback(struct bridge *, const struct listing *);
void downlink_handle_publish(struct bridge *, const struct publish *);
/* A message is going up that the upstream may send back. */
void downlink_expect_echo(struct bridge *, span topic, span payload);

/* trial.c */
void trial_init(struct bridge *);
void trial_connected(struct bridge *);
/* Has whatever may be sent now sent, and whatever is set aside tried again later. */
void trial_resume(struct bridge *);
/* The link is lost, at this stage; `is_answering` if the upstream was heard to the last. Returns
 * advice to add to the reason, or "". */
const char *trial_lost(struct bridge *, bool is_answering);
bool trial_may_send(struct bridge *);
/* NULL, or why a message that is about to be resent goes to the dead letters instead. */
const char *trial_verdict(const struct slot *, weir_fault *);
void trial_sent(struct bridge *);
void trial_accepted(struct bridge *, const struct slot *);
void trial_refused(struct bridge *, struct slot *, uint8_t reason);

#endif
