/* Keeps a storm of TLS handshakes from starving a listener's connected clients: it runs one step of
 * one handshake in a turn, and gives places to only as many handshakes as memory can spare. */
#ifndef NET_GATE_H
#define NET_GATE_H

#include "base/loop.h"

struct layers;

struct gate {
    struct loop *loop;
    size_t places_free;
    struct list holders;  /* with a place, oldest first */
    struct list resuming; /* holders that ask for a step */
    struct list starting; /* asking for a place */
    struct task task;
    struct timer patience;
};

/* Set `gate`; leave the rest zero. */
struct ticket {
    struct gate *gate;
    struct list asking;
    struct list holding;
    uint64_t since_ms; /* when it got its place */
};

void gate_init(struct gate *, struct loop *);
/* Every ticket must have left. */
void gate_release(struct gate *);

/* Asks for the next step of the handshake, if the peer has spoken. Never gives WEIR_OK. */
weir_status gate_ask(struct layers *);
/* Does nothing to a ticket that is not at a gate. */
void gate_leave(struct ticket *);

static inline bool gate_is_asked(const struct ticket *ticket)
{
    return list_is_linked(&ticket->asking);
}

#endif
