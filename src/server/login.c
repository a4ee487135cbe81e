/* Connections that have not logged in. Together they hold only a share of memory, and they give way
 * to newcomers, so that no number of them can keep out a client that would. */
#include "server/client.h"

enum {
    LOGIN_SHARE_DIVISOR = 4, /* of memory */
    ADMISSION_DIVISOR = 16,  /* of memory, kept for those already connected */
    LOGIN_BYTES = sizeof(struct client) + sizeof(struct login) + LINK_LAYERS_BYTES,
    GRACE_MS = 1000,
};

static void turn_out(struct hub *hub, struct login *login)
{
    struct channel *channel = &login->client->channel;
    client_close(hub, login->client, WEIR_LOG_WARNING, 0,
                 "it had not logged in, and its place was needed");
    heap_free(hub->loop.heap, channel->input); /* at once, as this turn may read many more */
    channel->input = NULL;
}

/* The oldest of those that hold at least the average, so that a slow modem is spared. */
static struct login *choose(struct server *server)
{
    size_t average_bytes = server->login_bytes / server->login_count;
    struct list *node = server->logins.next;
    while (OWNER_OF(node, struct login, node)->held_bytes < average_bytes)
        node = node->next;
    return OWNER_OF(node, struct login, node);
}

static void keep_to_share(struct server *server)
{
    struct hub *hub = &server->router.hub;
    while (server->login_bytes > heap_size_bytes(hub->loop.heap) / LOGIN_SHARE_DIVISOR)
        turn_out(hub, choose(server));
}

void login_weigh(struct hub *hub, struct channel *channel)
{
    struct server *server = server_of(hub);
    struct login *login = client_of(channel)->login;
    server->login_bytes -= login->held_bytes;
    login->held_bytes = LOGIN_BYTES + link_held_bytes(&channel->link) +
                        (channel->input ? channel->input->capacity : 0) +
                        2 * login->frame.body.size; /* the check has a copy of the password */
    server->login_bytes += login->held_bytes;
    keep_to_share(server);
}

void login_make_way(void *context)
{
    struct server *server = context;
    struct hub *hub = &server->router.hub;
    LIST_EACH (node, &server->logins) {
        struct login *login = OWNER_OF(node, struct login, node);
        if (hub->loop.now_ms - login->arrived_ms < GRACE_MS)
            return;
        turn_out(hub, login);
    }
}

bool login_begin(struct server *server, struct client *client)
{
    struct hub *hub = &server->router.hub;
    struct heap *heap = hub->loop.heap;
    if (heap_room_bytes(heap) < heap_size_bytes(heap) / ADMISSION_DIVISOR)
        return false;
    keep_to_share(server);
    struct login *login = client->login = heap_alloc(heap, HEAP_CONNECTION, sizeof *login);
    if (!login)
        return false;
    *login =
        (struct login){.client = client, .arrived_ms = hub->loop.now_ms, .held_bytes = LOGIN_BYTES};
    list_append(&server->logins, &login->node);
    server->login_count++;
    server->login_bytes += LOGIN_BYTES;
    return true;
}

void login_end(struct hub *hub, struct client *client)
{
    struct server *server = server_of(hub);
    struct login *login = client->login;
    if (login->check)
        password_check_cancel(login->check);
    list_remove(&login->node);
    server->login_count--;
    server->login_bytes -= login->held_bytes;
    heap_free(hub->loop.heap, (void *)login->frame.body.data);
    heap_free(hub->loop.heap, login);
    client->login = NULL;
    client->channel.is_stranger = false;
    loop_cancel(&hub->loop, &client->timer);
}
