#include "net/websocket.h"

#include "base/cursor.h"
#include "mqtt/packet.h"
#include "net/tls.h"

enum {
    /* A frame's first byte. */
    FINAL = 0x80,
    RESERVED = 0x70,
    OPCODE = 0x0F,
    CONTROL = 0x08,
    /* Its second. */
    MASKED = 0x80,
    LENGTH = 0x7F,
    LENGTH_IN_16_BITS = 126,
    LENGTH_IN_64_BITS = 127,

    MASK_BYTES = 4,
    SENT_HEADER_BYTES_MAX = 8, /* of a masked frame under 64 KB */
};

enum opcode {
    CONTINUATION = 0,
    TEXT = 1,
    BINARY = 2,
    CLOSE = 8,
    PING = 9,
    PONG = 10,
};

/* `offset` is that of `bytes` in their frame's payload. */
static void apply_mask(char *bytes, size_t size, const uint8_t *mask, size_t offset)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)((uint8_t)bytes[i] ^ mask[(offset + i) % MASK_BYTES]);
}

static void write_frame(struct writer *to, struct layers *layers, enum opcode opcode, span payload)
{
    bool is_masked = !layers->listener;
    unsigned length = (unsigned)MIN(payload.size, LENGTH_IN_16_BITS);
    uint8_t mask[MASK_BYTES];
    write_u8(to, FINAL | (unsigned)opcode);
    write_u8(to, (is_masked ? MASKED : 0U) | length);
    if (length == LENGTH_IN_16_BITS)
        write_u16(to, (unsigned)payload.size);
    if (is_masked) {
        layers->loop->port->random(layers->loop->port, mask, sizeof mask);
        write_bytes(to, (span){(const char *)mask, sizeof mask});
    }
    write_bytes(to, payload);
    if (is_masked)
        apply_mask(to->buffer + to->size - payload.size, payload.size, mask, 0);
}

static void send_control(struct layers *layers, enum opcode opcode, span payload)
{
    char buffer[SENT_HEADER_BYTES_MAX + WEBSOCKET_CONTROL_BYTES_MAX];
    struct writer frame = {buffer, 0};
    write_frame(&frame, layers, opcode, payload);
    layers_send(layers, (span){buffer, frame.size});
}

size_t websocket_send(struct layers *layers, span bytes)
{
    size_t *unsent_bytes = &layers->websocket->unsent_bytes;
    char buffer[TLS_RECORD_BYTES];
    struct writer frames = {buffer, 0};
    struct reader rest = reader_of(bytes);
    while (rest.left) {
        size_t packet_bytes = *unsent_bytes ? *unsent_bytes : rest.left;
        if (!*unsent_bytes)
            frame_read((span){rest.at, rest.left}, &(struct frame){0}, &packet_bytes);
        /* Only a packet that no record can hold is split. */
        if (frames.size && frames.size + SENT_HEADER_BYTES_MAX + packet_bytes > sizeof buffer)
            break;
        size_t size = MIN(MIN(packet_bytes, rest.left), sizeof buffer - SENT_HEADER_BYTES_MAX);
        write_frame(&frames, layers, BINARY, read_bytes(&rest, size));
        *unsent_bytes = packet_bytes - size;
    }
    layers_send(layers, (span){buffer, frames.size});
    return bytes.size - rest.left;
}

void websocket_close(struct layers *layers, enum websocket_close_code code)
{
    struct websocket *websocket = layers->websocket;
    if (websocket->has_closed)
        return;
    websocket->has_closed = true;
    struct writer payload = {websocket->control, 0};
    write_u16(&payload, code);
    send_control(layers, CLOSE, (span){payload.buffer, payload.size});
}

static weir_status refuse(struct layers *layers, enum websocket_close_code code, const char *why)
{
    websocket_close(layers, code);
    return layers_fail(layers, WEIR_INVALID, "WebSocket: %s", why);
}

static const char *find_violation(const struct layers *layers)
{
    const struct websocket *websocket = layers->websocket;
    unsigned first = websocket->header[0];
    unsigned opcode = first & OPCODE;
    if ((first & RESERVED) || (opcode & ~(unsigned)CONTROL) > BINARY)
        return "a frame has a reserved bit or opcode";
    if (!(websocket->header[1] & MASKED) != !layers->listener)
        return layers->listener ? "a client's frame is not masked" : "a server's frame is masked";
    if (websocket->payload_bytes > INT64_MAX)
        return "a frame's length is negative";
    if (opcode & CONTROL)
        return (first & FINAL) && websocket->payload_bytes <= WEBSOCKET_CONTROL_BYTES_MAX
                   ? NULL
                   : "a control frame is long or fragmented";
    return (opcode == CONTINUATION) == websocket->is_in_message ? NULL
                                                                : "fragments are out of order";
}

static weir_status take_header_byte(struct layers *layers, uint8_t byte)
{
    struct websocket *websocket = layers->websocket;
    websocket->header[websocket->header_size++] = byte;
    struct reader header = reader_of((span){(char *)websocket->header, websocket->header_size});
    unsigned first = read_u8(&header);
    unsigned second = read_u8(&header);
    websocket->payload_bytes = (second & LENGTH) == LENGTH_IN_64_BITS   ? read_u64(&header)
                               : (second & LENGTH) == LENGTH_IN_16_BITS ? read_u16(&header)
                                                                        : second & LENGTH;
    read_bytes(&header, second & MASKED ? MASK_BYTES : 0);
    if (header.failed)
        return WEIR_OK; /* there is more of it to come */

    const char *violation = find_violation(layers);
    if (violation)
        return refuse(layers, WEBSOCKET_PROTOCOL_ERROR, violation);
    if ((first & OPCODE) == TEXT) /* [MQTT-6.0.0-1] */
        return refuse(layers, WEBSOCKET_WRONG_DATA, "a text frame came; MQTT needs binary ones");
    if (!(first & CONTROL))
        websocket->is_in_message = !(first & FINAL);
    websocket->is_in_payload = true;
    websocket->received_bytes = 0;
    return WEIR_OK;
}

/* Moves the payload that `input` begins with to `output`, unless it is a control frame's. */
static void take_payload(struct websocket *websocket, struct reader *input, struct writer *output)
{
    uint64_t left = websocket->payload_bytes - websocket->received_bytes;
    span bytes = read_bytes(input, MIN(left, input->left));
    size_t offset = (size_t)websocket->received_bytes;
    bool is_control = websocket->header[0] & CONTROL;
    char *to = is_control ? websocket->control + offset : output->buffer + output->size;
    memmove(to, bytes.data, bytes.size);
    if (websocket->header[1] & MASKED)
        apply_mask(to, bytes.size, websocket->header + websocket->header_size - MASK_BYTES, offset);
    websocket->received_bytes += bytes.size;
    output->size += is_control ? 0 : bytes.size;
}

static weir_status finish_frame(struct layers *layers)
{
    struct websocket *websocket = layers->websocket;
    websocket->is_in_payload = false;
    websocket->header_size = 0;
    if ((websocket->header[0] & OPCODE) == PING)
        send_control(layers, PONG, (span){websocket->control, (size_t)websocket->payload_bytes});
    if ((websocket->header[0] & OPCODE) != CLOSE)
        return WEIR_OK;
    websocket_close(layers, WEBSOCKET_NORMAL);
    return layers_fail(layers, WEIR_CLOSED, "%s", weir_status_text(WEIR_CLOSED));
}

/* Frames are read into the caller's buffer, and their payloads closed up in place. */
weir_status websocket_receive(struct layers *layers, char *to, size_t size, size_t *moved)
{
    struct websocket *websocket = layers->websocket;
    size_t received = 0;
    weir_status status = layers_receive(layers, to, size, &received);
    struct reader input = reader_of((span){to, received});
    struct writer output = {to, 0};
    while (status == WEIR_OK && input.left) {
        if (websocket->is_in_payload)
            take_payload(websocket, &input, &output);
        else
            status = take_header_byte(layers, read_u8(&input));
        if (websocket->is_in_payload && websocket->received_bytes == websocket->payload_bytes)
            status = finish_frame(layers);
    }
    *moved = output.size;
    return output.size ? WEIR_OK : status == WEIR_OK ? WEIR_AGAIN : status;
}
