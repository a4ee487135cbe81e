/* What is done to the server as a whole, from its start to its stop. */
#include "server/client.h"

void server_init(struct server *server)
{
    list_init(&server->logins);
}

/* Calls `visit` with each client's session. It may end the one that it is given. */
static void each_session(struct hub *hub, void (*visit)(struct hub *, struct session *))
{
    TABLE_EACH (node, &hub->sessions)
        visit(hub, OWNER_OF(node, struct session, node));
}

weir_status server_restore(struct server *server)
{
    struct hub *hub = &server->router.hub;
    for (uint32_t at = hub->kept_sessions.count; at-- > 0;) {
        struct session *session = hub->kept_sessions.items[at].value;
        weir_status status = session_restore(hub, session);
        if (status != WEIR_OK)
            return status;
    }
    /* What is left of a session that was not durable, or of a bridge that has gone. */
    for (uint32_t at = hub->kept_sessions.count; at-- > 0;) {
        struct session *session = hub->kept_sessions.items[at].value;
        if (!session->is_listed && !session->flow->carrier)
            session_end(hub, session);
    }
    return WEIR_OK;
}

void server_start(struct server *server)
{
    wills_restore(server);
    each_session(&server->router.hub, presence_leave);
}

void server_reselect(struct server *server)
{
    each_session(&server->router.hub, subscriptions_reselect);
}

void server_kick(struct server *server, struct session *session)
{
    client_close(&server->router.hub, client_of(session->channel), WEIR_LOG_WARNING,
                 REASON_ADMINISTRATIVE_ACTION, "an administrator closed its connection");
}

static void publish_prompt_will(struct hub *hub, struct session *session)
{
    if (session->will && (!session->is_durable || will_delay_s(session->will) == 0))
        will_publish(hub, &session->will);
}

static void dismiss(struct hub *hub, struct session *session)
{
    if (session->channel)
        client_close(hub, client_of(session->channel), WEIR_LOG_DEBUG, REASON_SHUTTING_DOWN,
                     "the broker is stopping");
}

void server_stop(struct server *server)
{
    struct hub *hub = &server->router.hub;
    for (size_t i = 0; i < server->doors.count; i++)
        listener_shut(server->doors.listeners[i]);
    LIST_EACH (node, &server->logins)
        client_close(hub, OWNER_OF(node, struct login, node)->client, WEIR_LOG_DEBUG, 0,
                     "the broker is stopping");
    each_session(hub, publish_prompt_will); /* while there is still someone to hear them */
    each_session(hub, dismiss);
}

bool server_has_stopped(const struct server *server)
{
    return server->client_count == 0;
}

void server_release(struct server *server)
{
    struct hub *hub = &server->router.hub;
    while (hub->kept_sessions.count > 0) {
        struct session *session = hub->kept_sessions.items[hub->kept_sessions.count - 1].value;
        will_free(hub, session->will);
        session_free(hub, session);
    }
    for (uint32_t i = 0; i < server->stored_wills.count; i++)
        will_free(hub, server->stored_wills.items[i].value);
    heap_free(hub->loop.heap, server->stored_wills.items);
}
