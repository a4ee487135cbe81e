/* What an operator does to clients. */
#include "server/client.h"

void server_kick(struct server *server, struct session *session)
{
    client_close(&server->router.hub, client_of(session->channel), WEIR_LOG_WARNING,
                 REASON_ADMINISTRATIVE_ACTION, "an administrator closed its connection");
}
