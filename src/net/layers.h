/* What a link has above its socket, unless it is plain. From the bottom: the wire (wire.h), a
 * tunnel through a proxy (proxy.h), TLS (tls.h) and WebSocket (upgrade.h, then websocket.h). Their
 * handshakes run in that order. */
#ifndef NET_LAYERS_H
#define NET_LAYERS_H

#include "base/chain.h"
#include "config/config.h"
#include "net/gate.h"
#include "net/http.h"
#include "net/link.h"

enum handshake {
    HANDSHAKE_PROXY = 1,
    HANDSHAKE_TLS = 2,
    HANDSHAKE_WEBSOCKET = 4,
};

struct layers {
    struct loop *loop;
    struct link *link;
    const struct config_listener *listener; /* NULL on a bridge */
    const struct config_url *url;
    unsigned handshakes; /* those still to finish */
    bool has_requested;  /* a bridge's HTTP request awaits its response */
    struct http_head head;
    struct ticket ticket;
    struct tls *tls;
    struct websocket *websocket;

    unsigned wanted;  /* by the owner */
    struct task wake; /* tells the owner of what the socket cannot: buffered input, failure */
    size_t unreported_bytes; /* of the owner's output: in the outbox, but not yet called taken */
    weir_status failure;     /* the first, which is final */
    weir_fault *reason;      /* its words, if it has more than a status */

    /* The wire's. */
    struct chain inbox;
    struct chain outbox;
    size_t outbox_bytes;
    unsigned receives_left;
    weir_status send_failure;
};

/* With every layer that the URL asks for but TLS, which tls_attach adds. NULL without memory. */
struct layers *layers_create(struct loop *, const struct config_url *,
                             const struct config_listener *);
void layers_attach(struct layers *, struct link *);
/* Says goodbye to the peer, if it is attached and that takes no waiting. */
void layers_destroy(struct layers *);

/* Records a failure, unless there is one already, and returns whichever stands. */
weir_status layers_fail(struct layers *, weir_status, const char *format, ...) PRINTF_LIKE(3);
/* Takes the handshakes as far as they will go. Gives WEIR_OK once they are all done. */
weir_status layers_advance(struct layers *);
/* Sees that the owner gets the events it should. Call it after anything that changes the layers. */
weir_status layers_refresh(struct layers *);

/* The stream under WebSocket. Sending takes everything; the outbox holds what has to wait. */
weir_status layers_receive(struct layers *, void *to, size_t size, size_t *moved);
void layers_send(struct layers *, span bytes);
/* Reads no further than the end of an HTTP head, into `head`. `step` begins any failure's words. */
weir_status layers_receive_head(struct layers *, const char *step);

#endif
