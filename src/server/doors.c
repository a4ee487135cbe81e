/* Listeners and passwords: making them, and putting them in the place of the last ones. */
#include "server/client.h"

weir_status doors_create(struct doors *doors, struct server *server, struct config *config,
                         weir_fault *fault)
{
    struct loop *loop = &server->router.hub.loop;
    doors->config = config;
    doors->believes_names = !config->password_file && !config->has_acl;
    doors->listeners =
        arena_alloc(&config->arena, config->listeners.count * sizeof(struct listener *));
    weir_status status = doors->listeners ? WEIR_OK : WEIR_NO_MEMORY;
    if (status == WEIR_OK && config->password_file)
        status = passwords_load(loop, config->password_file, &doors->passwords, fault);
    for (size_t i = 0; status == WEIR_OK && i < config->listeners.count; i++) {
        const struct config_listener *listener = &config->listeners.items[i];
        doors->believes_names &= !listener->tls.ca && !listener->tls.psk_file;
        status = listener_create(loop, listener, client_admit, server, &doors->listeners[i], fault);
        if (status == WEIR_OK)
            listener_on_shortage(doors->listeners[doors->count++], login_make_way);
    }
    return status;
}

/* Which of `doors` has the address of listener `at` of `others`; their count if none has. */
static size_t find_same(const struct doors *doors, const struct doors *others, size_t at)
{
    const weir_address *wanted = &others->config->listeners.items[at].address;
    size_t i = 0;
    for (; i < doors->count; i++) {
        const weir_address *address = &doors->config->listeners.items[i].address;
        if (address->family == wanted->family && address->port == wanted->port &&
            memcmp(address->ip, wanted->ip, sizeof address->ip) == 0 &&
            span_is(span_of(address->path), wanted->path))
            break;
    }
    return i;
}

static weir_status open_those_not_in(const struct doors *doors, const struct doors *others,
                                     weir_fault *fault)
{
    weir_status status = WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < doors->count; i++) {
        if (find_same(others, doors, i) == others->count)
            status = listener_open(doors->listeners[i], fault);
    }
    return status;
}

static void shut_those_not_in(const struct doors *doors, const struct doors *others)
{
    for (size_t i = 0; i < doors->count; i++) {
        if (find_same(others, doors, i) == others->count)
            listener_shut(doors->listeners[i]);
    }
}

weir_status doors_open(struct doors *doors, struct server *server, weir_fault *fault)
{
    /* Those that go are shut first, as one may hold the port that a new one wants. */
    const struct doors *old = &server->doors;
    shut_those_not_in(old, doors);
    weir_status status = open_those_not_in(doors, old, fault);
    if (status != WEIR_OK) {
        weir_fault reopening;
        shut_those_not_in(doors, old);
        if (open_those_not_in(old, doors, &reopening) != WEIR_OK)
            log_error(&server->router.hub.loop, "%s", reopening.text);
        return status;
    }
    for (size_t i = 0; i < doors->count; i++) {
        size_t same = find_same(old, doors, i);
        if (same < old->count)
            listener_succeed(doors->listeners[i], old->listeners[same]);
    }
    return WEIR_OK;
}

/* NULL, or why the client cannot stay. */
static const char *review(struct server *server, struct client *client, const struct doors *old)
{
    const struct doors *doors = &server->doors;
    struct session *session = client->session;
    client->listener = (uint32_t)find_same(doors, old, client->listener);
    if (client->listener == doors->count)
        return "its listener is no longer in the configuration";
    if (!session || client->proof == PROOF_LINK)
        return NULL;
    bool is_open = doors->config->listeners.items[client->listener].allows_anonymous;
    if (client->proof == PROOF_PASSWORD && doors->passwords)
        return passwords_have(doors->passwords, session->identity.username)
                   ? NULL
                   : "its user is no longer in the password file";
    return is_open ? NULL : "its listener now needs a login";
}

void doors_adopt(struct doors *doors, struct server *server)
{
    struct hub *hub = &server->router.hub;
    const struct doors old = server->doors;
    server->doors = *doors;
    if (!old.config)
        return;
    LIST_EACH (node, &server->logins) {
        struct client *client = OWNER_OF(node, struct login, node)->client;
        const char *why = review(server, client, &old);
        if (why)
            client_close(hub, client, WEIR_LOG_WARNING, 0, why);
    }
    TABLE_EACH (node, &hub->sessions) {
        struct session *session = OWNER_OF(node, struct session, node);
        if (session->is_claimed && !doors->believes_names) /* so that it does not start to count */
            session->identity.username.size = 0;
        struct channel *channel = session->channel;
        const char *why = channel ? review(server, client_of(channel), &old) : NULL;
        if (why)
            client_close(hub, client_of(channel), WEIR_LOG_WARNING, REASON_ADMINISTRATIVE_ACTION,
                         why);
    }
}

bool doors_are_busy(const struct doors *doors, const struct server *server, uint64_t replaced_ms)
{
    return (doors->passwords && passwords_are_busy(doors->passwords)) ||
           (!list_is_empty(&server->logins) &&
            OWNER_OF(server->logins.next, struct login, node)->arrived_ms <= replaced_ms);
}

void doors_release(struct doors *doors)
{
    for (size_t i = 0; i < doors->count; i++)
        listener_destroy(doors->listeners[i]);
    passwords_destroy(doors->passwords);
}
