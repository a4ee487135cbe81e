/* Telling a message that can never pass from a bad link or a wrong policy.
 *
 * An upstream refuses a message with a reason code, or by hanging up on it or ignoring it. The
 * second kind counts only if it happens again and again, with the message sent alone, on a link
 * that has just answered a ping; and a link that has failed for no reason needs more evidence.
 *
 * A refused message is set aside. After a pause it is tried again, and only then are later ones
 * tried as probes. If none passes, the fault is not the message's: the bridge goes on pausing and
 * nothing is dead-lettered. If one does, those before it have their last tries.
 */
#include "base/fault.h"
#include "bridge/private.h"

enum {
    STRIKES = 5,
    DOUBT_MAX = 32,
    DOUBT_LASTS_MS = 3600 * 1000,
    PROBES_FIRST = 4,
    REFUSED_MAX = 4096,
    PROBES_WITHIN_MS = 2000,   /* of the oldest being refused; later, the policy may have changed */
    HUNG_UP_PAUSE_FACTOR = 20, /* such a retry costs several copies of the message */
    ROUNDS_MAX = 16,
    HUNG_UP = 1,   /* as a slot's refusal; no reason code for failure is this */
    CONDEMNED = 1, /* as its last_tries: none is left */
};

/* The oldest message that the upstream has not accepted, or NULL. */
static struct slot *oldest_of(const struct bridge *bridge)
{
    OUTBOX_EACH (slot, bridge_outbox(bridge)) {
        if (slot->state != SLOT_RELEASING)
            return slot;
    }
    return NULL;
}

static void pause_expired(struct loop *loop, struct timer *timer)
{
    struct bridge *bridge = OWNER_OF(timer, struct bridge, trial.pause);
    struct slot *oldest = oldest_of(bridge);
    bridge->trial.probes = 0;
    if (oldest && oldest->state == SLOT_REFUSED)
        outbox_set(bridge_outbox(bridge), oldest, SLOT_PUBLISHING, false);
    delivery_wake(hub_of(loop), bridge->session);
}

void trial_init(struct bridge *bridge)
{
    bridge->trial = (struct trial){.pause.expire = pause_expired, .window = UINT16_MAX};
}

void trial_connected(struct bridge *bridge)
{
    struct trial *trial = &bridge->trial;
    const struct slot *oldest = oldest_of(bridge);
    trial->is_isolating = oldest && (trial->losses > 0 || oldest->refusal == HUNG_UP);
    trial->probes_ms = bridge->hub->loop.now_ms;
    if (trial->is_isolating)
        trial->window = 1;
    if (bridge->hub->loop.now_ms - trial->doubted_ms > DOUBT_LASTS_MS)
        trial->doubt = 0;
}

void trial_resume(struct bridge *bridge)
{
    const struct config_bridge *config = bridge->config;
    struct trial *trial = &bridge->trial;
    const struct slot *oldest = oldest_of(bridge);
    if (oldest && oldest->state == SLOT_REFUSED && !timer_is_armed(&trial->pause)) {
        uint64_t most_ms =
            config->reconnect_max_ms * (oldest->refusal == HUNG_UP ? HUNG_UP_PAUSE_FACTOR : 1);
        loop_after(&bridge->hub->loop, &trial->pause,
                   MIN((uint64_t)PROBES_WITHIN_MS / 4 << trial->rounds, most_ms));
    }
    delivery_wake(bridge->hub, bridge->session);
}

bool trial_may_send(struct bridge *bridge)
{
    struct trial *trial = &bridge->trial;
    const struct outbox *outbox = bridge_outbox(bridge);
    if (outbox->on_wire >= trial->window)
        return false;
    if (outbox->refused == 0)
        return true;
    const struct slot *oldest = oldest_of(bridge);
    if (oldest->state == SLOT_PUBLISHING)
        return !oldest->is_on_wire;
    if (trial->probes == 0 || outbox->refused >= REFUSED_MAX)
        return false;
    if (bridge->hub->loop.now_ms - trial->probes_ms <= PROBES_WITHIN_MS)
        return true;
    /* There is something to probe with at last, so the oldest is tried again now. */
    trial->probes = 0;
    loop_after(&bridge->hub->loop, &trial->pause, 0);
    return false;
}

void trial_sent(struct bridge *bridge)
{
    bridge->trial.probes -= bridge->trial.probes > 0;
}

const char *trial_verdict(const struct slot *slot, weir_fault *verdict)
{
    if (slot->last_tries != CONDEMNED)
        return NULL;
    if (slot->refusal == HUNG_UP)
        fault_set(verdict, WEIR_REFUSED,
                  "the upstream hangs up on it or ignores it, but takes others");
    else
        fault_set(verdict, WEIR_REFUSED, "the upstream refuses it: %s (0x%02X)",
                  reason_text(slot->refusal), slot->refusal);
    return verdict->text;
}

static void raise_doubt(struct bridge *bridge, unsigned doubt)
{
    bridge->trial.doubt = MIN(MAX(bridge->trial.doubt, doubt), DOUBT_MAX);
    bridge->trial.doubted_ms = bridge->hub->loop.now_ms;
}

void trial_accepted(struct bridge *bridge, const struct slot *accepted)
{
    struct trial *trial = &bridge->trial;
    struct outbox *outbox = bridge_outbox(bridge);
    trial->has_qos_2_passed |= accepted->qos == 2;
    if (accepted->serial == trial->suspect) {
        if (trial->strikes > 0 || accepted->refusal == HUNG_UP)
            raise_doubt(bridge, 2 * MAX(trial->strikes, accepted->refusal ? STRIKES : 0U));
        trial->losses = trial->strikes = 0;
    }
    trial->window += trial->window < UINT16_MAX;
    if (outbox->refused == 0 && trial->rounds == 0)
        return;

    OUTBOX_EACH (slot, outbox) {
        if (slot->state != SLOT_REFUSED)
            continue;
        outbox_set(outbox, slot, SLOT_PUBLISHING, false);
        if (slot < accepted)
            slot->last_tries = CONDEMNED + (slot->refusal == HUNG_UP ? 2 : 1);
        if (slot->refusal == HUNG_UP)
            trial->window = 1;
    }
    trial->rounds = trial->probes = 0;
    loop_cancel(&bridge->hub->loop, &trial->pause);
    greeting_announce(bridge);
}

static void set_aside(struct bridge *bridge, struct slot *slot, uint8_t refusal)
{
    struct trial *trial = &bridge->trial;
    slot->refusal = refusal;
    if (slot->last_tries > CONDEMNED) {
        slot->last_tries--;
        outbox_set(bridge_outbox(bridge), slot, SLOT_PUBLISHING, false);
        return;
    }
    if (slot == oldest_of(bridge)) {
        trial->probes = refusal == HUNG_UP ? 1 : (unsigned)PROBES_FIRST << trial->rounds;
        trial->probes_ms = bridge->hub->loop.now_ms;
        trial->rounds += trial->rounds < ROUNDS_MAX;
    }
    outbox_set(bridge_outbox(bridge), slot, SLOT_REFUSED, false);
}

void trial_refused(struct bridge *bridge, struct slot *slot, uint8_t reason)
{
    if (reason == REASON_QUOTA_EXCEEDED || reason == REASON_RATE_TOO_HIGH ||
        reason == REASON_SERVER_BUSY) {
        slot->refusal = reason;
        bridge->trial.window = 1;
        connection_drop(bridge, "the upstream has no room for now (quota exceeded)");
        return;
    }
    bool is_retry = slot == oldest_of(bridge) && slot->refusal && !slot->last_tries;
    bridge->trial.losses = bridge->trial.strikes = 0;
    set_aside(bridge, slot, reason);
    if (is_retry)
        bridge_announce(bridge, WEIR_LOG_ERROR,
                        "paused, with its queue kept: the upstream refuses all that it is sent: %s "
                        "(0x%02X); check the credentials and the upstream's policy",
                        reason_text(reason), reason);
    trial_resume(bridge);
}

const char *trial_lost(struct bridge *bridge, bool is_answering)
{
    struct trial *trial = &bridge->trial;
    struct outbox *outbox = bridge_outbox(bridge);
    struct slot *sent = NULL;
    OUTBOX_EACH (slot, outbox) {
        if (!sent && slot->is_on_wire && slot->state == SLOT_PUBLISHING)
            sent = slot;
    }
    if (!sent) {
        /* The link fails by itself. An upstream that is merely down gets no further than dialing.
         */
        if (trial->losses > 0 && outbox->refused == 0)
            raise_doubt(bridge, trial->doubt + 2);
        trial->strikes = 0;
        return "";
    }
    if (sent->serial != trial->suspect)
        trial->losses = trial->strikes = 0;
    trial->suspect = sent->serial;
    trial->losses++;
    bool is_alone = is_answering && trial->is_isolating && outbox->on_wire == 1;
    trial->strikes += is_alone;
    bool is_probe = sent != oldest_of(bridge) && oldest_of(bridge)->refusal == HUNG_UP;
    if (is_alone && (is_probe || sent->last_tries || trial->strikes >= STRIKES + trial->doubt)) {
        set_aside(bridge, sent, HUNG_UP);
        trial->strikes = 0;
    }
    if (!is_answering || sent->qos < 2 || trial->has_qos_2_passed || trial->losses < 2)
        return is_alone ? ", straight after a PUBLISH that it may forbid" : "";
    return ", and it has never taken a QoS 2 message: if it has no QoS 2, set \"qos\": 1 or a "
           "\"profile\" on the bridge";
}
