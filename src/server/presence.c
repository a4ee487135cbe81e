/* While a client is away, one timer sees to its will, its queues' messages and its session's end.
 */
#include "server/client.h"

void presence_end(struct hub *hub, struct session *session)
{
    /* The will goes out after the session, which would otherwise be given a copy to drop. */
    struct will *will = session->will;
    session_end(hub, session);
    will_publish(hub, &will);
}

static void review(struct loop *loop, struct timer *timer)
{
    struct hub *hub = hub_of(loop);
    struct flow *flow = OWNER_OF(timer, struct flow, timer);
    struct session *session = flow->session;
    uint64_t away_ms = hub_since_ms(hub, flow->left_ms);
    uint64_t next_ms =
        flow->expiry_s == MQTT_NEVER_EXPIRES ? UINT64_MAX : flow->expiry_s * UINT64_C(1000);
    if (away_ms >= next_ms) { /* [MQTT-4.1.0-2] */
        presence_end(hub, session);
        return;
    }
    uint64_t will_ms = session->will ? will_delay_s(session->will) * UINT64_C(1000) : UINT64_MAX;
    if (away_ms >= will_ms) /* [MQTT-3.1.2-8] */
        will_publish(hub, &session->will);
    else
        next_ms = MIN(next_ms, will_ms);
    uint64_t redelivery_ms = delivery_give_back(hub, session, away_ms);
    if (redelivery_ms > 0)
        next_ms = MIN(next_ms, redelivery_ms);
    if (next_ms != UINT64_MAX)
        loop_after(loop, timer, next_ms - away_ms);
}

void presence_leave(struct hub *hub, struct session *session)
{
    delivery_detach(session);
    if (!session->is_durable) {
        presence_end(hub, session);
        return;
    }
    struct flow *flow = session->flow;
    /* After a restart it may have left already. One that never expires writes nothing. */
    bool never_expires = flow->expiry_s == MQTT_NEVER_EXPIRES;
    if (flow->left_ms == 0 || never_expires) {
        flow->left_ms = MAX(store_now_ms(hub->store), 1);
        if (!never_expires)
            entry_touch(hub->store, &flow->entry);
    }
    flow->timer.expire = review;
    review(&hub->loop, &flow->timer);
}

void presence_return(struct hub *hub, struct session *session)
{
    struct flow *flow = session->flow;
    will_discard(hub, &session->will); /* [MQTT-3.1.3-9] */
    loop_cancel(&hub->loop, &flow->timer);
    flow->left_ms = 0;
    if (flow->expiry_s != MQTT_NEVER_EXPIRES)
        entry_touch(hub->store, &flow->entry);
}
