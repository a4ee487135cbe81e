#include "session/session.h"

#include "session/delivery.h"
#include "session/subscription.h"

enum {
    MEMORY_SHARE_DIVISOR = 4
};

struct session *session_create(struct hub *hub)
{
    struct session *session = heap_alloc_zeroed(hub->loop.heap, HEAP_SESSION, sizeof *session);
    if (session)
        list_init(&session->subscriptions);
    return session;
}

static void unname(struct hub *hub, struct session *session)
{
    if (session->is_listed)
        table_remove(&hub->sessions, &session->node);
    session->is_listed = false;
    heap_free(hub->loop.heap, (void *)session->identity.client_id.data);
    session->identity = (struct identity){0};
}

bool session_name(struct hub *hub, struct session *session, const struct identity *identity,
                  bool is_listed)
{
    char *names = heap_alloc(hub->loop.heap, HEAP_SESSION,
                             identity->client_id.size + identity->username.size);
    if (!names)
        return false;
    char *username = span_copy(names, identity->client_id);
    span_copy(username, identity->username);
    struct identity copy = {.client_id = {names, identity->client_id.size},
                            .username = {username, identity->username.size}};
    unname(hub, session);
    session->identity = copy;
    session->is_listed = is_listed;
    if (is_listed)
        table_insert(&hub->sessions, &session->node, hub_hash(hub, copy.client_id));
    return true;
}

struct session *session_find(const struct hub *hub, span client_id)
{
    uint32_t hash = hub_hash(hub, client_id);
    for (struct table_node *node = table_bucket(&hub->sessions, hash); node; node = node->next) {
        struct session *session = OWNER_OF(node, struct session, node);
        if (node->hash == hash && span_equal(session->identity.client_id, client_id))
            return session;
    }
    return NULL;
}

struct flow *session_flow(struct hub *hub, struct session *session)
{
    if (session->flow)
        return session->flow;
    struct flow *flow = heap_alloc(hub->loop.heap, HEAP_SESSION, sizeof *flow);
    if (!flow)
        return NULL;
    *flow = (struct flow){.session = session,
                          .pump.run = delivery_pump,
                          .entry.kind = &session_kind,
                          .flight.kind = &flight_kind};
    list_init(&flow->consumers);
    list_init(&flow->walks);
    return session->flow = flow;
}

bool session_keep(struct hub *hub, struct session *session, uint64_t id)
{
    struct flow *flow = session_flow(hub, session);
    if (!flow || flow->id)
        return flow != NULL;
    id = id ? id : backlog_new_id(hub->store);
    if (!sorted_insert(&hub->kept_sessions, hub->loop.heap, HEAP_SESSION, id, session))
        return false;
    backlog_note_id(hub->store, id);
    flow->id = id;
    return true;
}

struct session *session_recall(struct hub *hub, uint64_t id)
{
    struct session *session = sorted_find(&hub->kept_sessions, id);
    if (session)
        return session;
    session = session_create(hub);
    if (session && !session_keep(hub, session, id)) {
        session_free(hub, session);
        return NULL;
    }
    if (session)
        session->is_durable = true;
    return session;
}

struct backlog *session_backlog(struct hub *hub, struct session *session)
{
    if (!session_keep(hub, session, 0))
        return NULL;
    struct flow *flow = session->flow;
    if (!flow->backlog)
        flow->backlog = backlog_open(hub->store, flow->id, SPAN(""), session->is_durable);
    return flow->backlog;
}

bool session_charge(const struct hub *hub, struct session *session, size_t size_bytes)
{
    size_t share_bytes = MIN(heap_size_bytes(hub->loop.heap) / MEMORY_SHARE_DIVISOR, INT32_MAX);
    if (session->charged_bytes + size_bytes > share_bytes)
        return false;
    session->charged_bytes += (uint32_t)size_bytes;
    return true;
}

void session_drop(struct hub *hub, const struct session *session, enum counter counter)
{
    hub_drop(hub, counter, 1, "client", session->identity.client_id);
}

/* Leaves only the flow's own block, which a retired entry may need a while longer. */
static void dismantle(struct hub *hub, struct session *session)
{
    struct heap *heap = hub->loop.heap;
    subscriptions_free(hub, session);
    unname(hub, session);
    struct flow *flow = session->flow;
    heap_free(heap, session);
    if (!flow)
        return;
    if (flow->id)
        sorted_remove(&hub->kept_sessions, heap, flow->id);
    heap_free(heap, flow->outbox.slots);
    ranges_release(&flow->received, heap);
    task_cancel(&flow->pump);
    loop_cancel(&hub->loop, &flow->timer);
}

void session_free(struct hub *hub, struct session *session)
{
    struct flow *flow = session->flow;
    dismantle(hub, session);
    if (!flow)
        return;
    entry_forget(hub->store, &flow->entry);
    entry_forget(hub->store, &flow->flight);
    heap_free(hub->loop.heap, flow);
}

void session_end(struct hub *hub, struct session *session)
{
    struct flow *flow = session->flow;
    if (!flow) {
        session_free(hub, session);
        return;
    }
    delivery_abandon(hub, session);
    if (flow->backlog) {
        hub_drop(hub, COUNTER_DROPPED_SESSION_ENDED, flow->backlog->count, "client",
                 session->identity.client_id);
        backlog_delete(flow->backlog);
    }
    dismantle(hub, session);
    /* Either entry's last record ends the whole session. */
    bool is_flight = flow->entry.segment == 0;
    entry_forget(hub->store, is_flight ? &flow->entry : &flow->flight);
    entry_retire(hub->store, is_flight ? &flow->flight : &flow->entry);
}
