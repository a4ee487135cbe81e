#include "net/gate.h"

#include "net/tls.h"
#include "net/wire.h"

enum {
    HEAP_SHARE = 8,     /* handshakes may take an eighth of memory */
    PATIENCE_MS = 4000, /* with a silent holder, while others wait for its place */
    RECORD_HANDSHAKE = 22,
};

static void schedule(struct gate *gate)
{
    if (!list_is_linked(&gate->task.node))
        loop_yield(gate->loop, &gate->task);
}

void gate_leave(struct ticket *ticket)
{
    struct gate *gate = ticket->gate;
    list_remove(&ticket->asking);
    if (!list_is_linked(&ticket->holding))
        return;
    list_remove(&ticket->holding);
    gate->places_free++;
    if (!list_is_empty(&gate->starting))
        schedule(gate);
}

/* Takes the oldest holder's place if it has had long enough; else comes back when it has. */
static void make_room(struct gate *gate)
{
    struct layers *oldest = OWNER_OF(gate->holders.next, struct layers, ticket.holding);
    uint64_t held_ms = gate->loop->now_ms - oldest->ticket.since_ms;
    if (held_ms < PATIENCE_MS) {
        loop_after(gate->loop, &gate->patience, PATIENCE_MS - held_ms);
        return;
    }
    layers_fail(oldest, WEIR_TIMEOUT, "TLS: the handshake stalled while others were waiting");
    gate_leave(&oldest->ticket);
    layers_refresh(oldest);
}

static void step(struct layers *layers)
{
    list_remove(&layers->ticket.asking);
    wire_begin(layers);
    if (tls_shake(layers) != WEIR_AGAIN)
        gate_leave(&layers->ticket);
    layers_refresh(layers);
}

/* Finishing handshakes comes before starting them. */
static void run(struct loop *loop, struct task *task)
{
    struct gate *gate = OWNER_OF(task, struct gate, task);
    if (!list_is_empty(&gate->resuming)) {
        step(OWNER_OF(gate->resuming.next, struct layers, ticket.asking));
    } else if (list_is_empty(&gate->starting)) {
        return;
    } else if (gate->places_free) {
        struct layers *layers = OWNER_OF(gate->starting.next, struct layers, ticket.asking);
        gate->places_free--;
        layers->ticket.since_ms = loop->now_ms;
        list_append(&gate->holders, &layers->ticket.holding);
        step(layers);
    } else {
        make_room(gate);
        return;
    }
    loop_yield(loop, task);
}

static void lose_patience(struct loop *loop, struct timer *timer)
{
    (void)loop;
    schedule(OWNER_OF(timer, struct gate, patience));
}

weir_status gate_ask(struct layers *layers)
{
    struct ticket *ticket = &layers->ticket;
    if (gate_is_asked(ticket))
        return WEIR_AGAIN;
    uint8_t first = 0;
    weir_status status = wire_peek(layers, &first);
    if (status == WEIR_AGAIN)
        return status;
    if (status != WEIR_OK)
        return layers_fail(layers, status, "TLS handshake: %s", weir_status_text(status));

    bool has_place = list_is_linked(&ticket->holding);
    if (!has_place && first != RECORD_HANDSHAKE)
        return layers_fail(layers, WEIR_INVALID, "the peer is not speaking TLS");
    list_append(has_place ? &ticket->gate->resuming : &ticket->gate->starting, &ticket->asking);
    schedule(ticket->gate);
    return WEIR_AGAIN;
}

void gate_init(struct gate *gate, struct loop *loop)
{
    size_t places = heap_size_bytes(loop->heap) / HEAP_SHARE / TLS_HANDSHAKE_BYTES;
    *gate = (struct gate){.loop = loop,
                          .places_free = MAX(places, 2),
                          .task = {.run = run},
                          .patience = {.expire = lose_patience}};
    list_init(&gate->holders);
    list_init(&gate->resuming);
    list_init(&gate->starting);
}

void gate_release(struct gate *gate)
{
    task_cancel(&gate->task);
    loop_cancel(gate->loop, &gate->patience);
}
