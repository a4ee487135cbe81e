/* A whole broker, driven by a script. Each part of the input is a step: a letter, a byte that is
 * mostly the digit of a connection, and the rest. An unknown letter does nothing.
 *
 *   R  sends the rest as it is       C  closes the connection    L  reloads, to that variant
 *   P  sends it as an MQTT packet    H  stops or resumes reading S  stops the broker
 *   B  the same, padded              T  lets time pass           K  kills it, or cuts the power
 *   W  P, in a WebSocket frame       M  makes allocations fail   E  edits the store: see forge.h
 */
#include "forge.h"
#include "fuzz.h"
#include "gateway.h"
#include "mqtt/packet.h"
#include "scarcity.h"

enum {
    STEPS_MAX = 100,
    STEP_MS = 12, /* enough for a round trip and a sync */
    PAD_BYTES = 20000,
    UPSTREAM = 9,
    CONTROL_PORT = 1888,
};

/* Three syntaxes of MQTT, WebSocket, the console, the control socket, and the bridge's own call. */
static const uint16_t ports[UPSTREAM + 1] = {1883, 1883, 1883, 1883,        1884,
                                             1885, 1886, 1887, CONTROL_PORT};

struct stage {
    struct instance *gateway;
    struct sim_world *world;
    weir_port *far;
    weir_handle listener;
    weir_handle sockets[COUNT_OF(ports)];
    bool is_held[COUNT_OF(ports)];
    bool may_not_start; /* for its memory has failed, or its store is forged */
};

static weir_port simulated; /* the gateway's, as it was before the next two took their places */

/* Nothing can call a simulated Unix socket. */
static weir_status listen_within_reach(weir_port *port, const weir_address *address,
                                       weir_handle *listener)
{
    const weir_address control = {.port = CONTROL_PORT};
    return simulated.listen(port, address->family == WEIR_UNIX ? &control : address, listener);
}

/* A bridge's WebSocket key is the example in RFC 6455, so that a script can answer it. */
static void draw_known_key(weir_port *port, void *to, size_t size)
{
    span nonce = SPAN("the sample nonce");
    if (size == nonce.size)
        span_copy(to, nonce);
    else
        simulated.random(port, to, size);
}

static void hang_up(struct stage *stage, size_t slot)
{
    if (stage->sockets[slot] != WEIR_NO_HANDLE)
        stage->far->close(stage->far, stage->sockets[slot]);
    stage->sockets[slot] = WEIR_NO_HANDLE;
}

static void read_all(struct stage *stage, size_t slot)
{
    static char bytes[64 * KIB];
    weir_status status = WEIR_OK;
    size_t size = 0;
    while (status == WEIR_OK)
        status = stage->far->receive(stage->far, stage->sockets[slot], bytes, sizeof bytes, &size);
    if (status != WEIR_AGAIN)
        hang_up(stage, slot);
}

static void pass_time(struct stage *stage, uint64_t duration_ms)
{
    sim_run(stage->world, duration_ms);
    for (size_t slot = 0; slot < COUNT_OF(ports); slot++) {
        if (stage->sockets[slot] != WEIR_NO_HANDLE && !stage->is_held[slot])
            read_all(stage, slot);
    }
}

static void send_bytes(struct stage *stage, size_t slot, span bytes)
{
    weir_port *far = stage->far;
    weir_handle *socket = &stage->sockets[slot];
    if (*socket == WEIR_NO_HANDLE) {
        weir_address address = sim_address(stage->gateway->node, ports[slot]);
        if ((slot == UPSTREAM ? far->accept(far, stage->listener, socket)
                              : far->connect(far, &address, socket)) != WEIR_OK) {
            *socket = WEIR_NO_HANDLE;
            return;
        }
        sim_run(stage->world, STEP_MS);
    }
    if (bytes.size > 0)
        far->send(far, *socket, &bytes, 1, &(size_t){0});
}

/* Puts the length after the first byte, which a mutation would seldom get right. */
static void send_packet(struct stage *stage, size_t slot, char letter, span bytes)
{
    static char packet[PAD_BYTES + UINT16_MAX];
    size_t pad_bytes = letter == 'B' ? PAD_BYTES : 0;
    if (bytes.size == 0 || bytes.size > UINT16_MAX / 2)
        return;
    struct writer writer = {packet, 0};
    write_u8(&writer, (uint8_t)bytes.data[0]);
    write_varint(&writer, bytes.size - 1 + pad_bytes);
    write_bytes(&writer, span_after(bytes, 1));
    memset(packet + writer.size, ' ', pad_bytes);
    if (letter == 'W') {
        char head[8] = {0};
        struct writer frame = {head, 0};
        write_u8(&frame, 0x82);
        write_u8(&frame, (uint8_t)(0x80 | MIN(writer.size, 126)));
        if (writer.size >= 126)
            write_u16(&frame, (uint16_t)writer.size);
        send_bytes(stage, slot, (span){head, frame.size + 4}); /* with a mask of zeros */
    }
    send_bytes(stage, slot, (span){packet, writer.size + pad_bytes});
}

static bool bring_up(struct stage *stage)
{
    if (instance_is_serving(stage->gateway))
        return true;
    bool has_started = gateway_start(stage->gateway);
    FUZZ_CHECK(has_started || stage->may_not_start, stage->gateway->fault.text);
    pass_time(stage, STEP_MS);
    return has_started;
}

static void play_step(struct stage *stage, char letter, uint8_t which, span rest)
{
    size_t slot = (uint8_t)(which - '0') % COUNT_OF(ports);
    if (letter == 'M') {
        scarcity_plan(rest.size > 0 ? (uint8_t)rest.data[0] : 0, 1 + slot * slot);
        stage->may_not_start = true;
    }
    if (!bring_up(stage))
        return;
    if (letter == 'R')
        send_bytes(stage, slot, rest);
    else if (letter == 'P' || letter == 'B' || letter == 'W')
        send_packet(stage, slot, letter, rest);
    else if (letter == 'C')
        hang_up(stage, slot);
    else if (letter == 'H')
        stage->is_held[slot] = !stage->is_held[slot];
    else if (letter == 'T')
        pass_time(stage, (UINT64_C(150) << slot) + rest.size);
    else if (letter == 'S')
        gateway_stop(stage->gateway);
    else if (letter == 'K')
        sim_crash(stage->gateway->node, slot % 2 ? SIM_POWER_CUT : SIM_KILL);
    if (letter == 'L') {
        gateway_configure(stage->gateway, (unsigned)slot);
        gateway_reload(stage->gateway);
    }
    /* A step that ends in a full stop is overtaken by the next. */
    pass_time(stage, rest.size > 0 && rest.data[rest.size - 1] == '.' ? 0 : STEP_MS);
}

static void play(span input, bool may_forge)
{
    struct rig *rig = rig_create(1);
    struct sim_node *far = sim_add_node(rig->world, "far");
    struct stage stage = {.gateway = gateway_add(rig), .world = rig->world, .far = sim_port(far)};
    weir_port *port = sim_port(stage.gateway->node);
    simulated = *port;
    port->listen = listen_within_reach;
    port->random = draw_known_key;
    weir_address address = sim_address(far, RIG_PORT);
    stage.far->listen(stage.far, &address, &stage.listener);
    for (size_t slot = 0; slot < COUNT_OF(ports); slot++)
        stage.sockets[slot] = WEIR_NO_HANDLE;

    for (unsigned count = 0; input.size > 0 && count < STEPS_MAX; count++) {
        span step = fuzz_take_part(&input);
        if (step.size >= 2 && step.data[0] == 'E' && may_forge) {
            sim_crash(stage.gateway->node, SIM_KILL);
            forge(stage.gateway->node, span_after(step, 1));
            stage.may_not_start = true;
        } else if (step.size >= 2) {
            play_step(&stage, step.data[0], (uint8_t)step.data[1], span_after(step, 2));
        }
    }
    scarcity_plan(0, 0);
    stage.may_not_start &= may_forge;
    for (int life = 0; life < 2 && bring_up(&stage); life++)
        gateway_stop(stage.gateway);
    rig_destroy(rig);
}

void fuzz_traffic(span input)
{
    play(input, false);
}

void fuzz_store(span input)
{
    play(input, true);
}
